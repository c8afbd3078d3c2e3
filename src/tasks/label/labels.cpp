#include "tasks/label/labels.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "formats/json_limits.h"
#include "pliant/picture.h"

namespace pliant {
namespace {

using Json = nlohmann::ordered_json;

/// Where AnyLabeling keeps the text of the whole picture.
constexpr const char* kCaptionKey = "image_text";
/// An object that keeps its keys in order searches them one by one.
constexpr size_t kMostKeys = 10'000;

Json parse_object(std::string_view text, const std::string& name) {
  check_json_limits(text, name, kMostKeys);
  try {
    Json root = Json::parse(text);
    if (!root.is_object()) fail("{} must hold a JSON object, not {}", name, root.type_name());
    return root;
  } catch (const Json::exception& error) {
    const std::string_view words = error.what();
    fail("{} is not valid JSON: {}", name, words.substr(words.find(' ') + 1, 200));  // after the library's error code
  }
}

std::string text_of(const Json& value, int indent = -1) {
  return value.dump(indent, ' ', false, Json::error_handler_t::replace);
}

/// Null if there is none.
const Json& member(const Json& object, const char* key) {
  static const Json null;
  const auto found = object.find(key);
  return found == object.end() ? null : *found;
}

std::string string_at(const Json& object, const char* key) {
  const Json& value = member(object, key);
  return value.is_string() ? value.get<std::string>() : "";
}

int side_at(const Json& object, const char* key) {
  const Json& value = member(object, key);
  const double side = value.is_number() ? value.get<double>() : 0;
  return side >= 1 && side <= Picture::kLongestSide ? static_cast<int>(side) : 0;
}

/// The page counts in doubles.
std::optional<int64_t> group_at(const Json& object, const char* key) {
  constexpr double kLargestExact = 9e15;
  const Json& value = member(object, key);
  if (!value.is_number()) return std::nullopt;
  const double number = value.get<double>();
  if (number != std::trunc(number) || std::abs(number) > kLargestExact) return std::nullopt;
  return static_cast<int64_t>(number);
}

/// What a shape has in a file and on the page alike.
LabelShape label_and_points(const Json& shape, const std::string& what) {
  if (!member(shape, "label").is_string()) fail("{} needs a text as its \"label\"", what);
  LabelShape result{.label = string_at(shape, "label"), .text = string_at(shape, "text")};
  const Json& points = member(shape, "points");
  if (!points.is_array()) fail("{} needs a list of \"points\"", what);
  for (const Json& point : points) {
    if (!point.is_array() || point.size() != 2 || !point[0].is_number() || !point[1].is_number()) {
      fail("point {} of {} is not [x, y]", result.points.size() + 1, what);
    }
    result.points.push_back({point[0].get<double>(), point[1].get<double>()});
  }
  return result;
}

LabelShape shape_in_file(const Json& shape, const std::string& what) {
  LabelShape result = label_and_points(shape, what);
  const Json& type = member(shape, "shape_type");
  if (!type.is_null() && !type.is_string()) fail("{} needs a text as its \"shape_type\"", what);
  if (type.is_string()) result.type = type.get<std::string>();
  result.group = group_at(shape, "group_id");
  Json in_saved_order = Json::object();  // so that a shape reads the same after it is saved
  for (const char* key : {"text", "group_id", "flags"}) {
    if (shape.contains(key)) in_saved_order[key] = nullptr;
  }
  in_saved_order.update(shape);
  Json rest = Json::object();
  for (const auto& [key, value] : in_saved_order.items()) {
    const bool is_held = key == "label" || key == "points" || key == "shape_type" ||
                         (key == "text" && value.is_string()) ||
                         (key == "group_id" && (result.group || value.is_null())) ||
                         (key == "flags" && value.is_object() && value.empty());
    if (!is_held) rest[key] = value;
  }
  if (!rest.empty()) result.rest = text_of(rest);
  return result;
}

LabelShape shape_on_page(const Json& shape, const std::string& what) {
  LabelShape result = label_and_points(shape, what);
  if (member(shape, "type").is_string()) result.type = string_at(shape, "type");
  result.group = group_at(shape, "group");
  result.rest = string_at(shape, "rest");
  return result;
}

std::vector<LabelShape> shapes_of(const Json& root, const std::string& name,
                                  LabelShape (*read)(const Json&, const std::string&)) {
  const Json& list = member(root, "shapes");
  if (!list.is_array()) fail("{} is not a label file: it has no list of \"shapes\"", name);
  std::vector<LabelShape> shapes;
  for (const Json& shape : list) shapes.push_back(read(shape, fmt::format("shape {} in {}", shapes.size() + 1, name)));
  return shapes;
}

Json points_json(const Outline& points) {
  Json list = Json::array();
  for (const Place place : points) list.push_back(Json::array({place.x, place.y}));
  return list;
}

Json group_json(const LabelShape& shape) { return shape.group ? Json(*shape.group) : Json(); }

Json shape_for_file(const LabelShape& shape) {
  Json result{{"label", ""},         {"text", ""},       {"points", nullptr},
              {"group_id", nullptr}, {"shape_type", ""}, {"flags", Json::object()}};
  if (!shape.rest.empty()) result.update(parse_object(shape.rest, "the other keys of '" + shape.label + "'"));
  result["label"] = shape.label;
  result["points"] = points_json(shape.points);
  result["shape_type"] = shape.type;
  if (!shape.text.empty()) result["text"] = shape.text;
  if (shape.group) result["group_id"] = *shape.group;
  return result;
}

}  // namespace

bool is_difficult(const LabelShape& shape) {
  if (shape.rest.empty()) return false;
  const Json rest = parse_object(shape.rest, shape.label);
  const auto is_marked = [](const Json& keys) {
    const Json& mark = member(keys, "difficult");
    return mark == Json(true) || mark == Json(1);
  };
  return is_marked(rest) || is_marked(member(rest, "flags"));
}

bool fit_to_picture(Labels& labels, int width, int height, const std::string& name) {
  const bool must_scale = !labels.shapes.empty() && labels.width > 0 && labels.height > 0 &&
                          (labels.width != width || labels.height != height);
  if (must_scale) {
    // Resizing rounds a side by up to a pixel. LabelMe's masks are bitmaps, which would not follow their corners.
    const int64_t skew = std::abs(int64_t{labels.width} * height - int64_t{labels.height} * width);
    const bool has_mask =
        std::ranges::any_of(labels.shapes, [](const LabelShape& shape) { return shape.type == "mask"; });
    if (has_mask || skew > std::max({labels.width, labels.height, width, height})) {
      fail("{} was made for a picture of {}x{}, and its shapes cannot be scaled to this one of {}x{}", name,
           labels.width, labels.height, width, height);
    }
    for (LabelShape& shape : labels.shapes) {
      for (Place& place : shape.points) place = {place.x * width / labels.width, place.y * height / labels.height};
    }
  }
  labels.width = width;
  labels.height = height;
  return must_scale;
}

Labels parse_label_file(std::string_view text, const std::string& name) {
  const Json root = parse_object(text, name);
  const std::string path = string_at(root, "imagePath");
  return {.shapes = shapes_of(root, name, shape_in_file),
          .caption = string_at(root, kCaptionKey),
          .picture = path.substr(path.find_last_of("/\\") + 1),
          .width = side_at(root, "imageWidth"),
          .height = side_at(root, "imageHeight")};
}

std::string label_file_text(const Labels& labels, std::string_view earlier) {
  Json root = earlier.empty() ? Json::object() : parse_object(earlier, "the label file");
  root.emplace("version", "5.0.1");
  root.emplace("flags", Json::object());
  Json shapes = Json::array();
  for (const LabelShape& shape : labels.shapes) shapes.push_back(shape_for_file(shape));
  root["shapes"] = std::move(shapes);
  root["imagePath"] = labels.picture;
  root.emplace("imageData", nullptr);
  // LabelMe would draw the shapes on its copy of the picture, which has the old size.
  const int old_width = side_at(root, "imageWidth");
  const int old_height = side_at(root, "imageHeight");
  if (old_width > 0 && old_height > 0 && (old_width != labels.width || old_height != labels.height))
    root["imageData"] = nullptr;
  root["imageHeight"] = labels.height;
  root["imageWidth"] = labels.width;
  if (labels.caption != string_at(root, kCaptionKey)) root[kCaptionKey] = labels.caption;
  return text_of(root, 2) + "\n";
}

std::string labels_for_page(const Labels& labels) {
  Json shapes = Json::array();
  for (const LabelShape& shape : labels.shapes) {
    shapes.push_back({{"label", shape.label},
                      {"type", shape.type},
                      {"points", points_json(shape.points)},
                      {"group", group_json(shape)},
                      {"text", shape.text},
                      {"rest", shape.rest}});
  }
  return text_of(
      {{"shapes", std::move(shapes)}, {"caption", labels.caption}, {"width", labels.width}, {"height", labels.height}});
}

Labels labels_from_page(std::string_view text) {
  const std::string name = "the request";
  const Json root = parse_object(text, name);
  Labels labels{.shapes = shapes_of(root, name, shape_on_page),
                .caption = string_at(root, "caption"),
                .width = side_at(root, "width"),
                .height = side_at(root, "height")};
  if (labels.width == 0 || labels.height == 0) fail("{} needs the picture's \"width\" and \"height\"", name);
  return labels;
}

}  // namespace pliant
