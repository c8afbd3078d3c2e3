#include "tasks/folder/outputs.h"

#include <unistd.h>

#include <filesystem>
#include <map>
#include <set>

#include "base/fail.h"
#include "tasks/folder/describe.h"
#include "tasks/folder/kept_files.h"
#include "tasks/picture/codecs.h"

namespace pliant {
namespace {

namespace fs = std::filesystem;

constexpr const char* kClassesFile = "classes.txt";

std::string file_in(const std::string& folder, const PictureFile& picture, std::string_view ending) {
  return folder / fs::path(picture.name).replace_extension().concat(ending);
}

void check_writable(const std::string& file) {
  const fs::path parent = fs::path(file).parent_path();
  const std::string folder = parent.empty() ? "." : parent.string();
  if (is_folder(file)) fail("cannot write {}: it is a folder, and a file's name is needed", file);
  if (!is_folder(folder)) fail("cannot write {}: there is no folder {}", file, folder);
  if (access((path_exists(file) ? file : folder).c_str(), W_OK) != 0)
    fail("cannot write {}: {}", file, system_message());
}

}  // namespace

void make_folder(const std::string& folder) {
  std::error_code error;
  if (!folder.empty()) fs::create_directories(folder, error);
  if (error) fail("cannot create the folder {}: {}", folder, error.message());
}

std::string identity_of(const std::string& path) {
  std::error_code error;
  const fs::path resolved = fs::weakly_canonical(fs::absolute(path, error), error);
  return error ? path : resolved.string();
}

Outputs::Outputs(OutputPaths paths, const PictureTask& task, const std::vector<PictureFile>& pictures)
    : paths_(std::move(paths)),
      task_(task),
      draws_to_file_(draws() && !is_folder(paths_.drawings) && !paths_.drawings.ends_with('/') &&
                     !extension_of(paths_.drawings).empty()) {
  if (draws_to_file_) {
    if (pictures.size() > 1) fail("with {} pictures, -o must name a folder, not {}", pictures.size(), paths_.drawings);
    check_picture_name(paths_.drawings);
  }
  check_apart(pictures);
  for (const std::string& folder :
       {draws_to_file_ ? "" : paths_.drawings, paths_.yolo, paths_.labelme, paths_.captions}) {
    make_folder(folder);
  }
  for (const std::string& file : {draws_to_file_ ? paths_.drawings : "", paths_.coco, paths_.json_lines}) {
    if (!file.empty()) check_writable(file);
  }
}

void Outputs::check_apart(const std::vector<PictureFile>& pictures) const {
  std::map<std::string, std::string> contents;
  const auto claim = [&](const std::string& file, const std::string& content) {
    const auto [other, is_new] = contents.try_emplace(identity_of(file), content);
    if (!is_new) fail("{} and {} would both be written to {}", other->second, content, file);
  };
  if (!paths_.coco.empty()) claim(paths_.coco, "the COCO labels");
  if (!paths_.json_lines.empty()) claim(paths_.json_lines, "the JSON lines");
  if (!paths_.yolo.empty()) claim(classes_path(), "the list of classes");
  for (const PictureFile& picture : pictures) {
    for (const std::string& file : files_of(picture)) claim(file, "the answer for " + picture.path);
  }
  for (const PictureFile& picture : pictures) {
    if (!contents.empty() && contents.contains(identity_of(picture.path))) {
      fail("an output would overwrite the picture {} itself", picture.path);
    }
  }
}

std::string Outputs::journal_path() const {
  std::error_code error;
  for (const std::string& file : {paths_.coco, paths_.json_lines}) {
    const bool is_special = fs::is_symlink(file, error) || (path_exists(file) && !fs::is_regular_file(file, error));
    if (!file.empty() && !is_special) return file + ".journal";
  }
  for (const std::string& folder :
       {paths_.yolo, paths_.labelme, paths_.captions, draws_to_file_ ? "" : paths_.drawings}) {
    if (!folder.empty()) return fs::path(folder) / ".pliant.journal";
  }
  return "";
}

std::string Outputs::classes_path() const { return fs::path(paths_.yolo) / kClassesFile; }

void Outputs::check_no_labels(const std::vector<PictureFile>& pictures) const {
  for (const PictureFile& picture : pictures) {
    for (const std::string& file : labels_of(picture)) {
      if (path_exists(file)) fail("{} exists already: choose another folder, or pass --overwrite", file);
    }
  }
}

// write_file calls its drafts FILE.PROCESS-NUMBER.tmp.
void Outputs::remove_drafts(const std::vector<PictureFile>& pictures) const {
  std::map<fs::path, std::set<fs::path>> names_in;
  for (const PictureFile& picture : pictures) {
    for (const std::string& file : files_of(picture)) {
      names_in[fs::path(file).parent_path()].insert(fs::path(file).filename());
    }
  }
  for (const auto& [folder, names] : names_in) {
    std::error_code error;
    for (fs::directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error)) {
      const fs::path stem = entry->path().stem();
      const bool is_numbered = stem.extension().string().find_first_not_of(".-0123456789") == std::string::npos;
      if (entry->path().extension() == ".tmp" && is_numbered && names.contains(stem.stem()))
        unlink(entry->path().c_str());
    }
  }
}

bool Outputs::lists_classes() const {
  return task_.kind != TaskKind::kCaption && !(paths_.coco.empty() && paths_.yolo.empty());
}

std::string Outputs::drawing_of(const PictureFile& picture) const {
  return draws_to_file_ ? paths_.drawings : file_in(paths_.drawings, picture, drawing_ending(task_.kind));
}

std::vector<std::string> Outputs::labels_of(const PictureFile& picture) const {
  std::vector<std::string> files;
  if (!paths_.yolo.empty()) files.push_back(file_in(paths_.yolo, picture, ".txt"));
  if (!paths_.labelme.empty()) files.push_back(file_in(paths_.labelme, picture, ".json"));
  if (!paths_.captions.empty()) files.push_back(file_in(paths_.captions, picture, ".txt"));
  return files;
}

std::vector<std::string> Outputs::files_of(const PictureFile& picture) const {
  std::vector<std::string> files = labels_of(picture);
  if (draws()) files.push_back(drawing_of(picture));
  return files;
}

void Outputs::write_files(const PictureFile& picture, const Findings& findings, std::optional<Picture> pixels) const {
  for (const std::string& file : files_of(picture)) make_folder(fs::path(file).parent_path());
  if (!paths_.yolo.empty()) write_file(file_in(paths_.yolo, picture, ".txt"), yolo_text(findings));
  if (!paths_.captions.empty()) write_file(file_in(paths_.captions, picture, ".txt"), findings.caption + "\n");
  if (!paths_.labelme.empty()) {
    const std::string file = file_in(paths_.labelme, picture, ".json");
    // The picture keeps its own name, even if it is a link.
    const fs::path source = fs::absolute(picture.path);
    const fs::path way = fs::proximate(source.parent_path(), fs::absolute(file).parent_path()) / source.filename();
    write_file(file, labelme_json(findings, way.lexically_normal()));
  }
  if (draws()) (task_.draw ? task_.draw : draw_findings)(std::move(*pixels), findings).save(drawing_of(picture));
}

void Outputs::set_classes(const std::vector<std::string>& names) {
  for (size_t i = 0; i < names.size(); ++i) classes_[static_cast<int>(i)] = names[i];
}

void Outputs::add(const PictureFile& picture, const Findings& findings) {
  if (added_++ == 0) {
    if (!paths_.coco.empty()) {
      coco_file_.emplace(paths_.coco);
      coco_.emplace([this](std::string_view text) { coco_file_->append(text); }, CocoWriter::Source::kModel, task_.kind,
                    classes_);
    }
    if (!paths_.json_lines.empty()) json_lines_.emplace(paths_.json_lines);
  }
  for (const FoundObject& object : findings.objects) classes_.try_emplace(object.class_index, object.class_name());
  if (coco_) coco_->add(findings, picture.name);
  if (json_lines_) json_lines_->append(findings_as_json(task_.kind, findings));
}

void Outputs::finish(const Classes& kept) {
  if (coco_) coco_->finish(classes_);
  if (coco_file_) coco_file_->finish();
  if (json_lines_) json_lines_->finish();
  if (added_ > 0 && !paths_.yolo.empty()) write_file(classes_path(), yolo_classes(merged(classes_, kept)));
}

}  // namespace pliant
