#include "cli/server/label_export.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <map>

#include "base/fail.h"
#include "base/file.h"
#include "base/log.h"
#include "tasks/folder/outputs.h"
#include "tasks/label/export.h"

namespace pliant::cli {
namespace {

namespace fs = std::filesystem;

struct FolderFormat {
  const char* option;
  ExportedFiles (LabelExport::*files)() const;
};

constexpr std::array<FolderFormat, 4> kFolderFormats{{{"--yolo", &LabelExport::yolo_boxes},
                                                      {"--yolo-seg", &LabelExport::yolo_polygons},
                                                      {"--voc", &LabelExport::voc},
                                                      {"--captions", &LabelExport::captions}}};

/// Everything is checked before anything is written.
class Destinations {
 public:
  Destinations(const LabelFolder& folder, bool overwrite) : overwrite_(overwrite) {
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
    if (std::error_code error; !overwrite_ && fs::is_regular_file(path, error)) {
      const auto old = MappedFile::open(path);
      if (old->bytes() == text) return;
      if (!old->bytes().empty() && (signature.empty() || !old->bytes().starts_with(signature))) {
        fail("{} exists already: choose another place, or pass --overwrite", path);
      }
    }
    files_[path] = std::move(text);
  }

  void write() const {
    for (const auto& [path, text] : files_) {
      make_folder(fs::path(path).parent_path());
      write_file(path, text);
    }
  }

 private:
  bool overwrite_;
  std::map<std::string, std::string> taken_;
  ExportedFiles files_;
};

std::string path_given(const CommandLine& line, const std::string& option) {
  if (line.text(option).empty()) fail("{} is empty, and needs a path", option);
  return line.text(option);
}

}  // namespace

bool asks_for_export(const CommandLine& line) {
  return line.has("--coco") ||
         std::ranges::any_of(kFolderFormats, [&](const FolderFormat& format) { return line.has(format.option); });
}

ExitStatus export_labels(const CommandLine& line, const LabelFolder& folder, const std::vector<std::string>& classes) {
  const LabelExport labels(folder, classes);
  Destinations destinations(folder, line.has("--overwrite"));
  if (line.has("--coco")) {
    const std::string text = labels.coco();
    destinations.add("--coco", path_given(line, "--coco"), text, text.substr(0, text.find('}')));
  }
  for (const auto& [option, files] : kFolderFormats) {
    if (!line.has(option)) continue;
    for (auto& [name, text] : (labels.*files)()) {
      destinations.add(option, fs::path(path_given(line, option)) / name, std::move(text));
    }
  }
  destinations.write();
  for (const std::string& note : labels.notes()) log(LogLevel::kWarning, "{}", note);
  for (const std::string& problem : labels.problems()) fmt::print(stderr, "error: left out a picture: {}\n", problem);
  fmt::print(stderr, "exported {}\n", labels.summary());
  return labels.problems().empty() ? kDone : kBadCall;
}

}  // namespace pliant::cli
