#include "tasks/folder/label_files.h"

#include <algorithm>
#include <cmath>
#include <filesystem>

#include "base/fail.h"
#include "base/text.h"
#include "base/unicode.h"
#include "tasks/folder/covered_area.h"
#include "tasks/folder/describe.h"
#include "tasks/folder/outline.h"
#include "tasks/json_text.h"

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

std::string coco_segmentation(const FoundObject& object) {
  if (object.mask) return json_rle(*object.mask);
  std::vector<std::string> parts;
  for (const Outline& outline : object.outlines) {
    std::vector<std::string> numbers;
    for (const Place place : outline) numbers.push_back(json_number(place.x, 2) + "," + json_number(place.y, 2));
    parts.push_back("[" + join(numbers, ",") + "]");
  }
  return "[" + join(parts, ",") + "]";
}

double coco_area(const FoundObject& object) {
  if (object.mask) return static_cast<double>(object.mask->area);
  if (!object.outlines.empty()) return covered_area(object.outlines);
  return (object.box.x2 - object.box.x1) * (object.box.y2 - object.box.y1);
}

/// XML has no way to write most control characters, so they become U+FFFD.
std::string xml_text(std::string_view text) {
  std::string escaped;
  for (const char32_t letter : decode_utf8(text)) {
    if (letter == '&' || letter == '<' || letter == '>' || letter == '\r') {
      escaped += fmt::format("&#{};", static_cast<int>(letter));
      continue;
    }
    const bool is_allowed = letter >= ' ' ? letter != 0xFFFE && letter != 0xFFFF : letter == '\n' || letter == '\t';
    append_utf8(escaped, is_allowed ? letter : U'\uFFFD');
  }
  return escaped;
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
    } else if (!object.outlines.empty()) {
      for (const Place place : joined(object.outlines)) numbers += point(place.x, place.y);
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

std::string voc_xml(const Findings& findings) {
  std::string objects;
  for (const FoundObject& object : findings.objects) {
    const auto [x1, y1, x2, y2] = object.box;
    objects += fmt::format(R"(  <object>
    <name>{}</name>
    <pose>Unspecified</pose>
    <truncated>0</truncated>
    <difficult>{:d}</difficult>
    <bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox>
  </object>
)",
                           xml_text(object.class_name()), object.is_difficult, std::floor(x1) + 1, std::floor(y1) + 1,
                           std::ceil(x2), std::ceil(y2));
  }
  const fs::path picture = findings.picture;
  return fmt::format(R"(<annotation>
  <folder>{}</folder>
  <filename>{}</filename>
  <size><width>{}</width><height>{}</height><depth>3</depth></size>
  <segmented>0</segmented>
{}</annotation>
)",
                     xml_text(picture.parent_path().native()), xml_text(picture.filename().native()), findings.width,
                     findings.height, objects);
}

CocoWriter::CocoWriter(std::function<void(std::string_view)> write, Source source, TaskKind kind,
                       const Classes& classes)
    : write_(std::move(write)),
      source_(source),
      kind_(kind),
      first_category_(classes.contains(0) && is_placeholder(classes.at(0)) ? 0 : 1) {
  write_(fmt::format(R"({{"info":{{"description":"{}"}},"licenses":[],"annotations":[)",
                     source == Source::kModel ? "Labelled by a model" : "Exported from label files"));
}

void CocoWriter::annotate(const std::string& members) {
  ++annotation_count_;
  write_(fmt::format("{}\n{{\"id\":{},\"image_id\":{},{}}}", annotation_count_ > 1 ? "," : "", annotation_count_,
                     image_count_, members));
}

void CocoWriter::add(const Findings& findings, const std::string& file_name) {
  ++image_count_;
  images_ += fmt::format("{}\n{{\"id\":{},\"file_name\":{},\"width\":{},\"height\":{}}}", image_count_ > 1 ? "," : "",
                         image_count_, json_string(file_name), findings.width, findings.height);
  if (kind_ == TaskKind::kCaption) annotate(R"("caption":)" + json_string(findings.caption));
  for (const FoundObject& object : findings.objects) {
    const auto [x1, y1, x2, y2] = object.box;
    const std::string score = source_ == Source::kModel ? R"("score":)" + json_number(object.score, 6) + "," : "";
    annotate(fmt::format(R"("category_id":{},{}"bbox":[{},{},{},{}],"area":{},"iscrowd":0,"segmentation":{})",
                         object.class_index + first_category_, score, json_number(x1, 2), json_number(y1, 2),
                         json_number(x2 - x1, 2), json_number(y2 - y1, 2), json_number(coco_area(object), 2),
                         coco_segmentation(object)));
  }
}

void CocoWriter::finish(const Classes& classes) {
  std::vector<std::string> categories;
  for (const auto& [index, name] : classes) {
    categories.push_back(fmt::format("\n{{\"id\":{},\"name\":{}}}", index + first_category_, json_string(name)));
  }
  write_("],\n\"images\":[" + images_ + "]");
  if (kind_ != TaskKind::kCaption) write_(",\n\"categories\":[" + join(categories, ",") + "]");
  write_("}\n");
}

}  // namespace pliant
