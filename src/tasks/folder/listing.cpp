#include "tasks/folder/listing.h"

#include <algorithm>
#include <filesystem>

#include "base/fail.h"
#include "base/file.h"
#include "base/log.h"
#include "tasks/folder/findings.h"

namespace pliant {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kReadable[] = {"jpg", "jpeg", "jpe", "jfif", "png", "webp", "bmp"};
constexpr std::string_view kUnreadable[] = {"avif", "gif", "heic", "heif", "jp2", "jxl", "tif", "tiff"};
/// What systems keep on a disk or a share, and hide from their own users. Some hold thumbnails or deleted pictures.
constexpr std::string_view kSystemFolders[] = {"$RECYCLE.BIN", "#recycle", "@eaDir", "System Volume Information",
                                               "lost+found"};

bool is_hidden(std::string_view name) { return name.starts_with('.') || std::ranges::count(kSystemFolders, name) > 0; }

bool is_drawing(const fs::path& file) {
  return std::ranges::any_of(std::array{TaskKind::kSegment, TaskKind::kDetect, TaskKind::kCaption},
                             [&](TaskKind kind) { return file.native().ends_with(drawing_ending(kind)); });
}

struct Search {
  std::string drawings;
  std::vector<PictureFile> found;
  std::vector<std::string> unreadable;

  /// Links to folders are not followed, since they may form a loop.
  void visit(const fs::path& folder, const fs::path& name) {
    std::error_code error;
    std::vector<fs::directory_entry> entries;
    for (fs::directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error)) {
      if (!is_hidden(entry->path().filename().native())) entries.push_back(*entry);
    }
    if (error) fail("cannot read the folder {}: {}", folder.string(), error.message());
    std::sort(entries.begin(), entries.end());
    for (const fs::directory_entry& entry : entries) {
      const fs::path& path = entry.path();
      const std::string extension = extension_of(path.native());
      if (entry.is_directory(error)) {
        if (!entry.is_symlink(error) && !fs::equivalent(path, drawings, error)) visit(path, name / path.filename());
      } else if (std::ranges::count(kReadable, extension) > 0) {
        if (entry.is_other(error)) {  // reading it might never end
          log(LogLevel::kWarning, "{} is a pipe, a socket or a device, and is left out", path.string());
        } else if (!is_drawing(path)) {
          found.push_back({path, name / path.filename()});
        }
      } else if (std::ranges::count(kUnreadable, extension) > 0) {
        unreadable.push_back(path);
      }
    }
  }
};

fs::path own_name(const std::string& folder) {
  const fs::path whole = fs::absolute(folder).lexically_normal();
  return (whole.has_filename() ? whole : whole.parent_path()).filename();
}

}  // namespace

std::vector<PictureFile> list_pictures(const std::vector<std::string>& arguments, const std::string& drawings) {
  Search search{drawings};
  for (const std::string& argument : arguments) {
    if (!is_folder(argument)) {
      search.found.push_back({argument, fs::path(argument).filename()});
      continue;
    }
    const size_t before = search.found.size();
    search.visit(argument, arguments.size() > 1 ? own_name(argument) : fs::path());
    if (search.found.size() == before) fail("the folder {} holds no JPEG, PNG, WebP or BMP pictures", argument);
  }
  if (!search.unreadable.empty()) {
    log(LogLevel::kWarning, "only JPEG, PNG, WebP and BMP are read: {} more, such as {}, will be left out",
        search.unreadable.size(), search.unreadable[0]);
  }
  return std::move(search.found);
}

}  // namespace pliant
