#include "tasks/label/folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <set>

#include "base/fail.h"
#include "base/file.h"
#include "tasks/folder/listing.h"
#include "tasks/json_text.h"

namespace pliant {
namespace {

namespace fs = std::filesystem;

constexpr const char* kEnding = ".json";

std::string stem_of(const std::string& picture) { return picture.substr(0, picture.rfind('.')); }
std::string last_part(const std::string& name) { return name.substr(name.rfind('/') + 1); }

std::string version_of_text(const std::optional<std::string>& text) {
  return text ? fmt::format("{:x}-{:x}", text->size(), std::hash<std::string>()(*text)) : "";
}

std::string stamp_of(const std::string& path) {
  struct stat facts {};
  if (stat(path.c_str(), &facts) != 0) return "";
  return fmt::format("{:x}-{:x}-{:x}.{:x}", facts.st_ino, facts.st_size, facts.st_mtim.tv_sec, facts.st_mtim.tv_nsec);
}

}  // namespace

LabelFolder::LabelFolder(const std::string& path) {
  std::error_code error;
  root_ = fs::canonical(path, error);
  if (error) fail("cannot open the folder {}: {}", path, error.message());
  if (!is_folder(root_)) fail("{} is a file: name the folder that holds the pictures", path);
  rescan();
}

void LabelFolder::rescan() {
  auto fresh = std::make_shared<Listing>();
  for (PictureFile& file : list_pictures({root_}, "")) fresh->pictures.push_back(std::move(file.name));
  std::ranges::sort(fresh->pictures,
                    [](const std::string& a, const std::string& b) { return strverscmp(a.c_str(), b.c_str()) < 0; });
  for (const std::string& picture : fresh->pictures) fresh->claims[stem_of(picture)].push_back(picture);
  for (const std::string& picture : fresh->pictures) fresh->claims[picture].push_back(picture);
  const std::lock_guard lock(listing_mutex_);
  listing_ = std::move(fresh);
}

std::shared_ptr<const LabelFolder::Listing> LabelFolder::listing() const {
  const std::lock_guard lock(listing_mutex_);
  return listing_;
}

std::vector<std::string> LabelFolder::pictures() const { return listing()->pictures; }

bool LabelFolder::has(const std::string& picture) const {
  const std::shared_ptr<const Listing> now = listing();
  const auto found = now->claims.find(picture);
  return found != now->claims.end() && found->second.back() == picture;
}

void LabelFolder::check_listed(const std::string& picture) const {
  if (!has(picture)) fail("the folder has no picture '{}'", picture);
}

std::string LabelFolder::confined(const std::string& name) const {
  std::error_code error;
  std::string path = fs::weakly_canonical(fs::path(root_) / name, error);
  if (error) fail("cannot open {}: {}", name, error.message());
  if (!path.starts_with((fs::path(root_) / "").native())) {
    fail("{} is a link to a file outside the folder, and only the folder's own files are used", name);
  }
  return path;
}

// Not mapped: another program may cut the file short meanwhile, and touching what is gone would kill the process.
std::optional<std::string> LabelFolder::bytes_of(const std::string& name) const {
  const Descriptor file(open(confined(name).c_str(), O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC));
  if (file.get() < 0 && errno == ENOENT) return std::nullopt;
  if (file.get() < 0 && errno == ELOOP) fail("{} is a link that leads nowhere", name);
  struct stat facts {};
  if (file.get() < 0 || fstat(file.get(), &facts) != 0) fail("cannot open {}: {}", name, system_message());
  if (!S_ISREG(facts.st_mode)) fail("{} is not a plain file", name);
  std::string bytes(facts.st_size, '\0');
  size_t filled = 0;
  while (filled < bytes.size()) {
    const ssize_t count = ::read(file.get(), &bytes[filled], bytes.size() - filled);
    if (count == 0) break;
    if (count < 0 && errno != EINTR) fail("cannot read {}: {}", name, system_message());
    filled += std::max<ssize_t>(count, 0);
  }
  bytes.resize(filled);
  return bytes;
}

std::optional<std::string> LabelFolder::text_of(const std::string& name) const {
  std::optional<std::string> bytes = bytes_of(name);
  if (bytes && (bytes->starts_with("\xFF\xFE") || bytes->starts_with("\xFE\xFF"))) return read_text(confined(name));
  return bytes;
}

Picture LabelFolder::load_picture(const std::string& picture) const {
  check_listed(picture);
  const std::optional<std::string> bytes = bytes_of(picture);
  if (!bytes) fail("{} is no longer in the folder", picture);
  return Picture::decode(*bytes, picture);
}

std::string LabelFolder::picture_stamp(const std::string& picture) const {
  check_listed(picture);
  return stamp_of(root_ + "/" + picture);
}

std::string LabelFolder::label_stamp(const std::string& picture) const {
  return stamp_of(root_ + "/" + label_file(picture));
}

std::optional<Labels> LabelFolder::labels_if_readable(const std::string& file) const {
  if (!path_exists(root_ + "/" + file)) return std::nullopt;
  try {
    return parse_label_file(text_of(file).value_or(""), file);
  } catch (const Error&) {
    return std::nullopt;
  }
}

// A label file says whose it is. JSON holds a name that is not UTF-8 only roughly, so names are compared as JSON.
std::string LabelFolder::owner_of(const std::string& stem) const {
  const std::shared_ptr<const Listing> now = listing();
  const auto found = now->claims.find(stem);
  if (found == now->claims.end()) return "";
  const std::vector<std::string>& claimants = found->second;
  if (const auto labels = claimants.size() > 1 ? labels_if_readable(stem + kEnding) : std::nullopt) {
    for (const std::string& picture : claimants) {
      if (json_string(last_part(picture)) == json_string(labels->picture)) return picture;
    }
  }
  return claimants[0];
}

std::string LabelFolder::label_file(const std::string& picture) const {
  check_listed(picture);
  const std::string stem = stem_of(picture);
  const bool may_use_whole_name = owner_of(picture) == picture;
  // The long name stays in use after the twin has gone. Other programs give it to files that are not labels.
  if (may_use_whole_name && labels_if_readable(picture + kEnding)) return picture + kEnding;
  if (owner_of(stem) == picture) return stem + kEnding;
  if (!may_use_whole_name) {
    fail("{} has no name left for its label file: {}{} belongs to {}, and {}{} to {}. Rename one of the pictures",
         picture, stem, kEnding, owner_of(stem), picture, kEnding, owner_of(picture));
  }
  return picture + kEnding;
}

StoredLabels LabelFolder::read(const std::string& picture) const {
  check_listed(picture);
  StoredLabels stored;
  try {
    stored.file = label_file(picture);
    const std::optional<std::string> text = text_of(stored.file);
    stored.version = version_of_text(text);
    if (text) stored.labels = parse_label_file(*text, stored.file);
  } catch (const Error& error) {
    stored.problem = error.what();
  }
  return stored;
}

std::optional<PictureSize> LabelFolder::size_if_readable(const std::string& picture) const {
  const std::string stamp = picture_stamp(picture);
  {
    const std::lock_guard lock(sizes_mutex_);
    const auto known = sizes_.find(picture);
    if (known != sizes_.end() && known->second.first == stamp) return known->second.second;
  }
  try {
    const PictureSize size = upright_size(bytes_of(picture).value_or(""), picture);
    const std::lock_guard lock(sizes_mutex_);
    sizes_[picture] = {stamp, size};
    return size;
  } catch (const Error&) {
    return std::nullopt;
  }
}

StoredLabels LabelFolder::read_fitted(const std::string& picture) const {
  StoredLabels stored = read(picture);
  if (stored.version.empty() || !stored.problem.empty()) return stored;
  const std::optional<PictureSize> size = size_if_readable(picture);
  try {
    if (size) stored.is_scaled = fit_to_picture(stored.labels, size->width, size->height, stored.file);
  } catch (const Error& error) {
    stored.problem = error.what();
  }
  return stored;
}

std::optional<std::string> LabelFolder::save(const std::string& picture, Labels labels, const std::string& expected) {
  const std::lock_guard lock(saving_);
  const std::string file = label_file(picture);
  const std::string path = confined(file);
  // Keeps out a second pliant, where the file system has locks.
  const Descriptor folder(open(fs::path(path).parent_path().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  flock(folder.get(), LOCK_EX);

  const std::optional<std::string> earlier = text_of(file);
  if (version_of_text(earlier) != expected) return std::nullopt;
  if (earlier) parse_label_file(*earlier, file);
  if (earlier && access(path.c_str(), W_OK) != 0) fail("cannot write {}: {}", file, system_message());
  labels.picture = last_part(picture);
  const std::optional<std::string> text = label_file_text(labels, earlier.value_or(""));
  parse_label_file(*text, file);  // never write what could not be opened again
  write_file(path, *text);
  fsync(folder.get());
  return version_of_text(text);
}

// write_file calls its drafts FILE.PROCESS-NUMBER.tmp.
void LabelFolder::remove_drafts() const {
  const std::shared_ptr<const Listing> now = listing();
  std::set<std::string> folders;
  for (const std::string& picture : now->pictures) folders.insert(picture.substr(0, picture.rfind('/') + 1));
  for (const std::string& folder : folders) {
    std::error_code error;
    for (fs::directory_iterator entry(root_ + "/" + folder, error), end; !error && entry != end;
         entry.increment(error)) {
      const std::string name = last_part(entry->path());
      const size_t ending = name.rfind(".json.");
      if (ending == std::string::npos || !now->claims.contains(folder + name.substr(0, ending))) continue;
      const auto process = static_cast<pid_t>(std::strtol(&name[ending + std::strlen(".json.")], nullptr, 10));
      const bool is_draft = process > 0 && name.ends_with(".tmp") &&
                            std::string_view(name).substr(ending).starts_with(fmt::format(".json.{}-", process));
      if (is_draft && kill(process, 0) != 0 && errno == ESRCH) unlink(entry->path().c_str());
    }
  }
}

}  // namespace pliant
