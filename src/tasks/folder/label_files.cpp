#include "tasks/folder/label_files.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>

#include "base/fail.h"
#include "base/text.h"
#include "tasks/folder/describe.h"
#include "tasks/folder/outline.h"

namespace pliant {
namespace {

namespace fs = std::filesystem;

/// Models trained on COCO's own ids have these in the unused places.
bool is_placeholder(const std::string& name) { return name == "N/A" || name == "__background__"; }

std::string labelme_shape(const FoundObject& object, const std::vector<std::string>& points, std::string_view type,
                          const std::string& group) {
  return fmt::format(
      R"(    {{"label": {}, "score": {}, "points": [{}], "group_id": {}, "shape_type": "{}", "flags": {{}}}})",
      json_string(object.class_name()), json_number(object.score, 6), join(points, ", "), group, type);
}

std::string json_point(double x, double y) { return fmt::format("[{}, {}]", json_number(x, 2), json_number(y, 2)); }

/// A link is written through.
std::string final_path(const std::string& path) {
  std::error_code error;
  return fs::is_regular_file(path, error) ? fs::canonical(path).string() : path;
}

std::string draft_path(const std::string& path) {
  std::error_code error;
  return fs::exists(path, error) && !fs::is_regular_file(path, error) ? "" : path + ".partial";
}

}  // namespace

std::string yolo_text(const Findings& findings) {
  const auto point = [&](double x, double y) {
    return fmt::format(" {:.6f} {:.6f}", std::clamp(x / findings.width, 0.0, 1.0),
                       std::clamp(y / findings.height, 0.0, 1.0));
  };
  std::string text;
  for (const FoundObject& object : findings.objects) {
    std::string numbers;
    if (object.mask) {
      for (const Vertex vertex : joined(outlines_of(*object.mask))) numbers += point(vertex.x, vertex.y);
    } else {
      const auto [x1, y1, x2, y2] = object.box;
      numbers = point((x1 + x2) / 2, (y1 + y2) / 2) + point(x2 - x1, y2 - y1);
    }
    if (!numbers.empty()) text += fmt::format("{}{}\n", object.class_index, numbers);
  }
  return text;
}

std::string yolo_classes(const Classes& classes) {
  std::string text;
  for (int index = 0; !classes.empty() && index <= classes.rbegin()->first; ++index) {
    std::string name = classes.contains(index) ? classes.at(index) : std::to_string(index);
    std::ranges::replace_if(
        name, [](char letter) { return letter == '\n' || letter == '\r'; }, ' ');
    text += name + "\n";
  }
  return text;
}

std::string labelme_json(const Findings& findings, const std::string& image_path) {
  std::vector<std::string> shapes;
  for (size_t i = 0; i < findings.objects.size(); ++i) {
    const FoundObject& object = findings.objects[i];
    if (!object.mask) {
      const Box& box = object.box;
      shapes.push_back(
          labelme_shape(object, {json_point(box.x1, box.y1), json_point(box.x2, box.y2)}, "rectangle", "null"));
      continue;
    }
    const std::vector<Polygon> parts = outlines_of(*object.mask);
    for (const Polygon& part : parts) {
      std::vector<std::string> points;
      for (const Vertex vertex : part) points.push_back(json_point(vertex.x, vertex.y));
      shapes.push_back(labelme_shape(object, points, "polygon", parts.size() > 1 ? std::to_string(i + 1) : "null"));
    }
  }
  return fmt::format(R"({{
  "version": "5.0.1",
  "flags": {{}},
  "shapes": [{}],
  "imagePath": {},
  "imageData": null,
  "imageHeight": {},
  "imageWidth": {}
}}
)",
                     shapes.empty() ? "" : "\n" + join(shapes, ",\n") + "\n  ", json_string(image_path),
                     findings.height, findings.width);
}

GrowingFile::GrowingFile(const std::string& path)
    : path_(final_path(path)),
      draft_(draft_path(path_)),
      file_(open((draft_.empty() ? path_ : draft_).c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666)) {
  if (file_.get() < 0) fail("cannot write {}: {}", path, system_message());
}

GrowingFile::~GrowingFile() {
  if (!draft_.empty()) unlink(draft_.c_str());
}

void GrowingFile::append(std::string_view text) { write_all(file_.get(), text, path_); }

void GrowingFile::finish() {
  if (!draft_.empty() && (fdatasync(file_.get()) != 0 || std::rename(draft_.c_str(), path_.c_str()) != 0)) {
    fail("cannot write {}: {}", path_, system_message());
  }
  draft_.clear();
}

CocoFile::CocoFile(const std::string& path, TaskKind kind, const Classes& classes)
    : file_(path), kind_(kind), first_category_(classes.contains(0) && is_placeholder(classes.at(0)) ? 0 : 1) {
  file_.append(R"({"info":{"description":"Labelled by a model"},"licenses":[],"annotations":[)");
}

void CocoFile::annotate(const std::string& members) {
  ++annotation_count_;
  file_.append(fmt::format("{}\n{{\"id\":{},\"image_id\":{},{}}}", annotation_count_ > 1 ? "," : "", annotation_count_,
                           image_count_, members));
}

void CocoFile::add(const Findings& findings, const std::string& file_name) {
  ++image_count_;
  images_ += fmt::format("{}\n{{\"id\":{},\"file_name\":{},\"width\":{},\"height\":{}}}", image_count_ > 1 ? "," : "",
                         image_count_, json_string(file_name), findings.width, findings.height);
  if (kind_ == TaskKind::kCaption) annotate(R"("caption":)" + json_string(findings.caption));
  for (const FoundObject& object : findings.objects) {
    const auto [x1, y1, x2, y2] = object.box;
    const double area = object.mask ? static_cast<double>(object.mask->area) : (x2 - x1) * (y2 - y1);
    annotate(fmt::format(R"("category_id":{},"score":{},"bbox":[{},{},{},{}],"area":{},"iscrowd":0,"segmentation":{})",
                         object.class_index + first_category_, json_number(object.score, 6), json_number(x1, 2),
                         json_number(y1, 2), json_number(x2 - x1, 2), json_number(y2 - y1, 2), json_number(area, 2),
                         object.mask ? json_rle(*object.mask) : "[]"));
  }
}

void CocoFile::finish(const Classes& classes) {
  std::vector<std::string> categories;
  for (const auto& [index, name] : classes) {
    categories.push_back(fmt::format("\n{{\"id\":{},\"name\":{}}}", index + first_category_, json_string(name)));
  }
  file_.append("],\n\"images\":[" + images_ + "]");
  if (kind_ != TaskKind::kCaption) file_.append(",\n\"categories\":[" + join(categories, ",") + "]");
  file_.append("}\n");
  file_.finish();
}

}  // namespace pliant
