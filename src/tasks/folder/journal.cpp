#include "tasks/folder/journal.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <unistd.h>

#include <filesystem>
#include <set>
#include <utility>

#include "base/fail.h"
#include "base/log.h"

// The file is a list of entries, each a hash and a text: the settings first, then one for each picture. An entry with
// no picture's name lists the model's files. A kill may cut the last entry short.
namespace pliant {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kSignature = "pliant journal 1\n";

struct Writer {
  std::string bytes;

  template <typename T>
  void plain(const T& value) {
    bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
  }
  template <typename List>
  void list(const List& values) {
    plain(uint64_t{values.size()});
    for (const auto& value : values) plain(value);
  }
  template <typename List>
  void count(const List& values) {
    plain(uint64_t{values.size()});
  }
  template <typename T>
  void presence(const std::optional<T>& value) {
    plain(uint8_t{value.has_value()});
  }
};

/// Gives zeros past the end.
struct Reader {
  std::string_view unread;

  template <typename T>
  void plain(T& value) {
    value = {};
    unread.remove_prefix(unread.copy(reinterpret_cast<char*>(&value), sizeof value));
  }
  size_t length() {
    uint64_t stored = 0;
    plain(stored);
    return std::min<uint64_t>(stored, unread.size());
  }
  std::string_view text() {
    const size_t size = length();
    return std::exchange(unread, unread.substr(size)).substr(0, size);
  }
  template <typename List>
  void count(List& values) {
    values.resize(length());
  }
  template <typename List>
  void list(List& values) {
    count(values);
    for (auto& value : values) plain(value);
  }
  template <typename T>
  void presence(std::optional<T>& value) {
    uint8_t present = 0;
    plain(present);
    if (present != 0) value.emplace();
  }
};

/// Both writes and reads.
template <typename Archive, typename AnyFindings>
void transfer(Archive& archive, AnyFindings& findings) {
  archive.plain(findings.width);
  archive.plain(findings.height);
  archive.list(findings.caption);
  archive.count(findings.objects);
  for (auto& object : findings.objects) {
    archive.list(object.label);
    archive.plain(object.class_index);
    archive.plain(object.score);
    archive.plain(object.box);
    archive.presence(object.mask);
    if (!object.mask) continue;
    archive.plain(object.mask->width);
    archive.plain(object.mask->height);
    archive.plain(object.mask->score);
    archive.plain(object.mask->area);
    archive.plain(object.mask->box);
    archive.list(object.mask->runs);
  }
}

uint64_t hash_of(std::string_view text) { return std::hash<std::string_view>()(text); }

std::string entry_of(std::string_view text) {
  Writer writer;
  writer.plain(hash_of(text));
  writer.list(text);
  return std::move(writer.bytes);
}

std::string version_of_file(const fs::path& path) {
  std::error_code error;
  const uintmax_t size = fs::file_size(path, error);
  return error ? "" : fmt::format("{} {}", size, fs::last_write_time(path, error).time_since_epoch().count());
}

/// The first file of those in an entry that is no longer as it was.
std::optional<std::string> changed_source(Reader entry) {
  while (!entry.unread.empty()) {
    std::string path(entry.text());
    if (entry.text() != version_of_file(path)) return path;
  }
  return std::nullopt;
}

}  // namespace

std::string version_of(const std::string& path) {
  if (!is_folder(path)) return version_of_file(path);
  std::error_code error;
  std::set<std::string> versions;
  for (fs::directory_iterator entry(path, error), end; !error && entry != end; entry.increment(error)) {
    versions.insert(version_of_file(entry->path()));
  }
  return fmt::format("{}", fmt::join(versions, ","));
}

Journal::Journal(std::string path, const std::string& settings, bool restart)
    : path_(std::move(path)), file_(open(path_.c_str(), O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0666)) {
  if (file_.get() < 0) fail("cannot write {}: {}", path_, system_message());
  if (flock(file_.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    fail("another run is writing the same outputs: it holds {}", path_);
  }
  mapped_ = MappedFile::open(path_);
  const std::string_view first_word = kSignature.substr(0, kSignature.find(' '));
  const std::string_view start = mapped_->bytes().substr(0, first_word.size());
  // A crash of the machine may leave zeros.
  if (!first_word.starts_with(start.substr(0, start.find('\0')))) {
    fail("{} is not pliant's, and lies where this run keeps its journal: move it away", path_);
  }
  const size_t whole = restart ? 0 : read(settings);
  if (ftruncate(file_.get(), static_cast<off_t>(whole)) != 0) fail("cannot write {}: {}", path_, system_message());
  if (whole == 0) write_all(file_.get(), std::string(kSignature) + entry_of(settings), path_);
  resumes_ = worth_keeping_ = whole > 0;
}

Journal::~Journal() {
  if (!worth_keeping_) unlink(path_.c_str());
}

size_t Journal::read(const std::string& settings) {
  const std::string_view bytes = mapped_->bytes();
  const std::string start = std::string(kSignature) + entry_of(settings);
  if (!bytes.starts_with(start)) {
    if (!bytes.empty()) log(LogLevel::kWarning, "an interrupted run had other settings, so this one starts afresh");
    return 0;
  }
  size_t whole = start.size();
  for (Reader file{bytes.substr(whole)}; !file.unread.empty(); whole = bytes.size() - file.unread.size()) {
    uint64_t hash = 0;
    file.plain(hash);
    Reader entry{file.text()};
    if (entry.unread.empty() || hash != hash_of(entry.unread)) break;
    if (const std::string picture(entry.text()); !picture.empty()) {
      Record& record = earlier_[picture];
      record.version = entry.text();
      record.findings = entry.unread;
    } else if (const std::optional<std::string> changed = changed_source(entry)) {
      log(LogLevel::kWarning, "{} has changed since an interrupted run, so this one starts afresh", *changed);
      earlier_.clear();
      return 0;
    }
  }
  return whole;
}

bool Journal::has(const std::string& picture, const std::string& version) const {
  const auto found = earlier_.find(picture);
  return found != earlier_.end() && !version.empty() && found->second.version == version;
}

Findings Journal::earlier(const std::string& picture) const {
  Reader reader{earlier_.at(picture).findings};
  Findings findings{.picture = picture};
  transfer(reader, findings);
  return findings;
}

void Journal::add_sources(const std::set<std::string>& paths) {
  Writer writer;
  writer.list(std::string());
  for (const std::string& path : paths) {
    writer.list(path);
    writer.list(version_of_file(path));
  }
  write_all(file_.get(), entry_of(writer.bytes), path_);
}

void Journal::add(const Findings& findings, const std::string& version) {
  Writer writer;
  writer.list(findings.picture);
  writer.list(version);
  transfer(writer, findings);
  write_all(file_.get(), entry_of(writer.bytes), path_);
  worth_keeping_ = true;
}

}  // namespace pliant
