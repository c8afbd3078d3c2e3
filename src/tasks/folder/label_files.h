#pragma once

#include <functional>
#include <map>
#include <string>

#include "tasks/folder/findings.h"

// The files that training and labelling programs read.
namespace pliant {

/// A line for each object: its class, then its box or its outline, as shares of the picture's size.
std::string yolo_text(const Findings& findings);
/// `image_path` leads from the label file to the picture.
std::string labelme_json(const Findings& findings, const std::string& image_path);
/// Pascal VOC's XML, with boxes whose pixels count from 1.
std::string voc_xml(const Findings& findings);

/// Class names by index.
using Classes = std::map<int, std::string>;
/// A name on each line.
std::string yolo_classes(const Classes& classes);

/// A COCO data set of instances or of captions. Annotations go to `write` as they come.
class CocoWriter {
 public:
  /// What a model found has a score. What was saved in label files has none.
  enum class Source { kModel, kLabelFiles };

  CocoWriter(std::function<void(std::string_view)> write, Source source, TaskKind kind, const Classes& classes);

  void add(const Findings& findings, const std::string& file_name);
  void finish(const Classes& classes);

 private:
  void annotate(const std::string& members);

  std::function<void(std::string_view)> write_;
  Source source_;
  TaskKind kind_;
  /// COCO counts categories from 1.
  int first_category_;
  std::string images_;
  int64_t image_count_ = 0;
  int64_t annotation_count_ = 0;
};

}  // namespace pliant
