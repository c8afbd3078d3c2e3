#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/growing_file.h"
#include "tasks/folder/label_files.h"
#include "tasks/folder/listing.h"
#include "tasks/folder/picture_task.h"

namespace pliant {

/// What is empty is not written.
struct OutputPaths {
  /// A folder, or for a lone picture, a file.
  std::string drawings;
  /// Folders, with a file for each picture.
  std::string yolo;
  std::string labelme;
  std::string captions;
  /// One file for all the pictures.
  std::string coco;
  std::string json_lines;
};

/// Makes it and those above it, unless it is empty.
void make_folder(const std::string& folder);
/// The same for every way to spell a path.
std::string identity_of(const std::string& path);

/// The files that a run writes.
class Outputs {
 public:
  /// Throws for paths that cannot work, so that a slip does not cost a run of the model.
  Outputs(OutputPaths paths, const PictureTask& task, const std::vector<PictureFile>& pictures);

  /// A file beside the outputs for the run's journal. Empty if there are no outputs.
  std::string journal_path() const;
  /// The list of classes in the YOLO folder.
  std::string classes_path() const;
  /// Throws if a picture has labels already: they may be someone's work.
  void check_no_labels(const std::vector<PictureFile>& pictures) const;
  /// Deletes what a killed run had half written of these pictures' files.
  void remove_drafts(const std::vector<PictureFile>& pictures) const;

  bool draws() const { return !paths_.drawings.empty(); }
  bool lists_classes() const;
  /// The files that belong to one picture.
  std::vector<std::string> files_of(const PictureFile& picture) const;
  /// Writes those files. It may be called from several threads. `pixels` is needed if it draws.
  void write_files(const PictureFile& picture, const Findings& findings, std::optional<Picture> pixels) const;

  void set_classes(const std::vector<std::string>& names);
  /// Adds a picture to the files for all of them, which take their places in `finish`.
  void add(const PictureFile& picture, const Findings& findings);
  /// The YOLO folder's list of classes keeps those in `kept`.
  void finish(const Classes& kept);

 private:
  std::string drawing_of(const PictureFile& picture) const;
  std::vector<std::string> labels_of(const PictureFile& picture) const;
  void check_apart(const std::vector<PictureFile>& pictures) const;

  OutputPaths paths_;
  const PictureTask& task_;
  bool draws_to_file_;
  Classes classes_;
  std::optional<GrowingFile> coco_file_;
  std::optional<CocoWriter> coco_;
  std::optional<GrowingFile> json_lines_;
  size_t added_ = 0;
};

}  // namespace pliant
