#include "cli/server/label_export.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <filesystem>
#include <map>

#include "base/fail.h"
#include "base/file.h"
#include "base/lines.h"
#include "base/log.h"
#include "cli/options.h"
#include "formats/identify.h"
#include "tasks/folder/kept_files.h"
#include "tasks/folder/outputs.h"
#include "tasks/label/export.h"

namespace pliant::cli {
namespace {

namespace fs = std::filesystem;

constexpr const char* kClassesFile = "classes.txt";

struct FolderFormat {
  const char* option;
  const char* ending;
  ExportedFiles (LabelExport::*files)() const;
};

constexpr std::array<FolderFormat, 4> kFolderFormats{{{"--yolo", ".txt", &LabelExport::yolo_boxes},
                                                      {"--yolo-seg", ".txt", &LabelExport::yolo_polygons},
                                                      {"--voc", ".xml", &LabelExport::voc},
                                                      {"--captions", ".txt", &LabelExport::captions}}};

bool is_label_file(const std::string& path) {
  try {
    const std::string text = read_text(path);
    if (text.find(R"("shapes")") == std::string::npos) return false;  // spares parsing a large data set
    parse_label_file(text, path);
    return true;
  } catch (const Error&) {
    return false;
  }
}

/// These are originals wherever they lie, and no export could make them again.
void check_not_original(const std::string& option, const std::string& path, std::string_view bytes) {
  const FileKind kind = identify(bytes);
  if (kind == FileKind::kJpeg || kind == FileKind::kPng || kind == FileKind::kWebp || kind == FileKind::kBmp) {
    fail("{} would replace {}, which is a picture", option, path);
  }
  if (is_label_file(path)) fail("{} would replace {}, which is a label file", option, path);
}

/// Throws if a YOLO file that stays uses a number to which the new list of classes gives another meaning.
void check_numbers_hold(const std::string& path, const ClassesFile& before, const std::vector<std::string_view>& after,
                        const std::string& list_path) {
  const std::string text = read_text(path);
  if (text.find_first_not_of("0123456789.eE+- \t\r\n") != std::string::npos) return;
  for (const std::string_view line : lines_of(text)) {
    int number = -1;
    std::from_chars(line.data(), line.data() + line.size(), number);
    const auto meant = before.names().find(number);
    if (meant == before.names().end()) continue;
    if (static_cast<size_t>(number) < after.size() && after[number] == meant->second) continue;
    fail(
        "{} is not part of this export, and its class {} would no longer mean '{}': remove it, or keep the numbers "
        "with --classes {}",
        path, number, meant->second, list_path);
  }
}

/// Everything is checked before anything is written.
class Destinations {
 public:
  Destinations(const LabelFolder& folder, const std::string& classes_file, bool overwrite)
      : overwrite_(overwrite), classes_file_(classes_file.empty() ? "" : identity_of(classes_file)) {
    for (const std::string& picture : folder.pictures()) {
      const fs::path path = fs::path(folder.path()) / picture;
      taken_[path] = "the picture " + picture;
      taken_[path.string() + ".json"] = taken_[fs::path(path).replace_extension(".json")] = "the labels of " + picture;
    }
  }

  /// A file in the way may be someone's work, unless it is the same, or starts with the `signature` of an export.
  void add(const std::string& option, const std::string& path, std::string text, std::string_view signature = "") {
    const auto [other, is_new] = taken_.try_emplace(identity_of(path), "a file of " + option);
    if (!is_new) fail("{} would write {}, which is the place of {}", option, path, other->second);
    if (is_folder(path)) fail("cannot write {}: it is a folder, and a file's name is needed", path);
    if (std::error_code error; fs::is_regular_file(path, error)) {
      const auto old = MappedFile::open(path);
      if (old->bytes() == text) return;
      check_not_original(option, path, old->bytes());
      const bool is_list = option.starts_with("--yolo") && fs::path(path).filename() == kClassesFile;
      if (other->first == classes_file_ && !is_list)
        fail("{} would replace {}, which is the file of --classes", option, path);
      if (!overwrite_ && !signature.empty()) check_replaceable(path, signature);
      if (!overwrite_ && signature.empty() && !old->bytes().empty()) {
        fail("{} exists already: choose another place, or pass --overwrite", path);
      }
    }
    files_[path] = std::move(text);
  }

  /// The files of an export's kind in its folder that it does not write. A folder below with its own classes is apart.
  std::vector<std::string> leftovers(const std::string& folder, std::string_view ending) const {
    std::vector<std::string> paths;
    std::error_code error;
    for (fs::recursive_directory_iterator entry(folder, fs::directory_options::skip_permission_denied, error), end;
         !error && entry != end; entry.increment(error)) {
      const fs::path& path = entry->path();
      std::error_code ignored;
      if (entry->is_directory(ignored) && fs::exists(path / kClassesFile, ignored)) entry.disable_recursion_pending();
      if (path.extension() != ending || !entry->is_regular_file(ignored)) continue;
      if (const std::string identity = identity_of(path); !taken_.contains(identity) && identity != classes_file_)
        paths.push_back(path);
    }
    std::ranges::sort(paths);
    return paths;
  }

  /// Throws if the folder's new list of classes would change what one of its `leftovers` says.
  void check_classes(const std::string& folder, const std::vector<std::string>& leftovers) const {
    const auto list = files_.find(fs::path(folder) / kClassesFile);
    if (list == files_.end()) return;
    const ClassesFile before(list->first);
    const std::vector<std::string_view> after = lines_of(list->second);
    for (const std::string& path : leftovers) check_numbers_hold(path, before, after, list->first);
  }

  void write() const {
    for (const auto& [path, text] : files_) {
      make_folder(fs::path(path).parent_path());
      write_file(path, text);
    }
  }

 private:
  bool overwrite_;
  std::string classes_file_;
  std::map<std::string, std::string> taken_;
  ExportedFiles files_;
};

}  // namespace

bool asks_for_export(const CommandLine& line) {
  return line.has("--coco") ||
         std::ranges::any_of(kFolderFormats, [&](const FolderFormat& format) { return line.has(format.option); });
}

ExitStatus export_labels(const CommandLine& line, const LabelFolder& folder, const std::vector<std::string>& classes) {
  const LabelExport labels(folder, classes);
  Destinations destinations(folder, line.text("--classes"), line.has("--overwrite"));
  const bool prints_coco = line.text("--coco") == "-";
  if (line.has("--coco") && !prints_coco) {
    const std::string text = labels.coco();
    destinations.add("--coco", path_given(line, "--coco"), text, text.substr(0, text.find('}')));
  }
  for (const auto& [option, ending, files] : kFolderFormats) {
    if (!line.has(option)) continue;
    for (auto& [name, text] : (labels.*files)()) {
      destinations.add(option, fs::path(path_given(line, option)) / name, std::move(text));
    }
  }
  std::vector<std::string> notes = labels.notes();
  for (const FolderFormat& format : kFolderFormats) {
    if (!line.has(format.option)) continue;
    const std::string place = line.text(format.option);
    const std::vector<std::string> leftovers = destinations.leftovers(place, format.ending);
    if (leftovers.empty()) continue;
    destinations.check_classes(place, leftovers);
    const std::string more = leftovers.size() > 1 ? fmt::format(" and {} more", leftovers.size() - 1) : "";
    notes.push_back(fmt::format("not part of this export, and perhaps out of date: {}{}", leftovers[0], more));
  }
  destinations.write();
  if (prints_coco) write_all(STDOUT_FILENO, labels.coco(), "the standard output");
  for (const std::string& note : notes) log(LogLevel::kWarning, "{}", note);
  for (const std::string& problem : labels.problems()) fmt::print(stderr, "error: left out a picture: {}\n", problem);
  fmt::print(stderr, "exported {}\n", labels.summary());
  return labels.problems().empty() ? kDone : kBadCall;
}

}  // namespace pliant::cli
