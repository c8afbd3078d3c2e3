#pragma once

#include <map>
#include <string>
#include <vector>

#include "tasks/folder/label_files.h"
#include "tasks/label/folder.h"

namespace pliant {

/// Contents by name.
using ExportedFiles = std::map<std::string, std::string>;

/// A folder's label files, read once, in the forms that training programs take. A picture with no file is left out.
class LabelExport {
 public:
  /// `classes` come first, in their order, and the other labels follow by name. Throws if no picture has a label file.
  LabelExport(const LabelFolder& folder, const std::vector<std::string>& classes);

  std::string coco() const;
  /// With classes.txt.
  ExportedFiles yolo_boxes() const;
  ExportedFiles yolo_polygons() const;
  ExportedFiles voc() const;
  ExportedFiles captions() const;

  /// "12 objects in 3 pictures"
  std::string summary() const;
  /// Why each picture was left out whose labels cannot be read.
  const std::vector<std::string>& problems() const { return problems_; }
  /// What else the user should know.
  const std::vector<std::string>& notes() const { return notes_; }

 private:
  struct Entry {
    /// What its files are called, less their ending.
    std::string stem;
    Findings findings;
  };

  void add(const LabelFolder& folder, const std::string& picture);
  void number_classes(const std::vector<std::string>& given);
  ExportedFiles yolo(bool with_outlines) const;

  std::vector<Entry> entries_;
  Classes classes_;
  size_t shapes_without_area_ = 0;
  std::vector<std::string> scaled_files_;
  std::vector<std::string> problems_;
  std::vector<std::string> notes_;
};

}  // namespace pliant
