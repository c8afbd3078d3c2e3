#include "tasks/segment/prompts.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "base/fail.h"
#include "base/log.h"
#include "tasks/segment/nested_list.h"

namespace pliant {
namespace {

constexpr std::string_view kBoxesForm = "[[x1, y1, x2, y2], ...]";
constexpr std::string_view kPointsForm = "[[x, y], [x, y, 0], ...] for one object, or a list of such lists";

/// Adds the outer brackets that were left out, and drops the extra pair that transformers keeps for each picture.
NestedList at_depth(NestedList list, int depth) {
  while (list.depth() < depth) list = NestedList{.items = {std::move(list)}};
  while (list.depth() > depth && list.items.size() == 1) list = NestedList(std::move(list.items[0]));
  return list;
}

std::vector<float> numbers_of(const NestedList& list, const std::string& what) {
  if (list.depth() != 1) fail("{} is not a list of numbers", what);
  std::vector<float> numbers;
  for (const NestedList& item : list.items) numbers.push_back(static_cast<float>(std::clamp(*item.number, -1e9, 1e9)));
  return numbers;
}

std::vector<Box> boxes_of(const NestedList& list) {
  std::vector<Box> boxes;
  for (const NestedList& item : at_depth(list, 2).items) {
    const std::string what = fmt::format("box {}", boxes.size() + 1);
    const std::vector<float> numbers = numbers_of(item, what);
    if (numbers.size() != 4) fail("{} needs 4 numbers, and has {}", what, numbers.size());
    boxes.push_back({numbers[0], numbers[1], numbers[2], numbers[3]});
  }
  return boxes;
}

std::vector<std::vector<Point>> points_of(const NestedList& list) {
  std::vector<std::vector<Point>> objects;
  for (const NestedList& object : at_depth(list, 3).items) {
    std::vector<Point>& points = objects.emplace_back();
    if (object.number) fail("object {} is not a list of points", objects.size());
    for (const NestedList& item : object.items) {
      const std::string what = fmt::format("point {} of object {}", points.size() + 1, objects.size());
      const std::vector<float> numbers = numbers_of(item, what);
      if (numbers.size() != 2 && numbers.size() != 3) fail("{} needs 2 or 3 numbers, and has {}", what, numbers.size());
      const float label = numbers.size() == 3 ? numbers[2] : 1;
      if (label != 0 && label != 1) fail("{} has the label {}, not 1 (the object) or 0 (background)", what, label);
      points.push_back({numbers[0], numbers[1], label == 1});
    }
  }
  return objects;
}

template <typename Convert>
auto read_list(std::string_view text, std::string_view what, std::string_view form, Convert convert) {
  try {
    const NestedList list = parse_nested_list(text);
    return list.items.empty() ? decltype(convert(list)){} : convert(list);
  } catch (const Error& error) {
    fail("cannot read the {}: {}; write them as {}", what, error.what(), form);
  }
}

/// Many tools give coordinates as shares of the picture's size, and such prompts all lie in its first pixel.
void warn_of_shares(const std::vector<float>& coordinates, std::string_view what) {
  const auto is_share = [](float value) { return value >= 0 && value <= 1; };
  if (!std::ranges::all_of(coordinates, is_share) || std::ranges::all_of(coordinates, std::logical_not())) return;
  log(LogLevel::kWarning,
      "the {} look normalised, with every coordinate from 0 to 1, but are taken as pixels: multiply x by the picture's "
      "width and y by its height",
      what);
}

void warn_of_shares(const std::vector<Prompt>& prompts) {
  std::vector<float> corners;
  std::vector<float> clicks;
  for (const Prompt& prompt : prompts) {
    if (const std::optional<Box>& box = prompt.box) corners.insert(corners.end(), {box->x1, box->y1, box->x2, box->y2});
    for (const Point& point : prompt.points) clicks.insert(clicks.end(), {point.x, point.y});
  }
  warn_of_shares(corners, "boxes");
  warn_of_shares(clicks, "points");
}

Box fit_box(const Box& box, size_t number, float width, float height) {
  const std::string what = fmt::format("box {} [{}, {}, {}, {}]", number, box.x1, box.y1, box.x2, box.y2);
  if (!std::isfinite(box.x1 + box.y1 + box.x2 + box.y2)) fail("{} holds something that is not a number", what);
  if (box.x2 < box.x1 || box.y2 < box.y1) {
    fail("{} is inverted: a box is x1, y1, x2, y2 (two corners, not a width and height), and here {}", what,
         box.x2 < box.x1 ? "x2 < x1" : "y2 < y1");
  }
  if (box.x2 == box.x1 || box.y2 == box.y1) fail("{} has no area", what);
  if (box.x1 >= width || box.y1 >= height || box.x2 <= 0 || box.y2 <= 0) {
    fail("{} lies wholly outside the picture, which is {} wide and {} high", what, width, height);
  }
  return {std::max(box.x1, 0.0F), std::max(box.y1, 0.0F), std::min(box.x2, width), std::min(box.y2, height)};
}

}  // namespace

std::vector<Prompt> parse_prompts(std::string_view boxes_text, std::string_view points_text) {
  const std::vector<Box> boxes = read_list(boxes_text, "boxes", kBoxesForm, boxes_of);
  const std::vector<std::vector<Point>> points = read_list(points_text, "points", kPointsForm, points_of);
  if (!boxes.empty() && !points.empty() && boxes.size() != points.size()) {
    fail("there are boxes for {} objects but points for {}: give each box its own list of points, as in [[[x, y]], []]",
         boxes.size(), points.size());
  }
  std::vector<Prompt> prompts(std::max(boxes.size(), points.size()));
  for (size_t i = 0; i < boxes.size(); ++i) prompts[i].box = boxes[i];
  for (size_t i = 0; i < points.size(); ++i) prompts[i].points = points[i];
  warn_of_shares(prompts);
  return prompts;
}

std::vector<Prompt> fit_prompts(std::vector<Prompt> prompts, int width, int height) {
  const auto right = static_cast<float>(width);
  const auto bottom = static_cast<float>(height);
  for (size_t i = 0; i < prompts.size(); ++i) {
    Prompt& prompt = prompts[i];
    if (const Mask* previous = prompt.previous.get(); previous != nullptr && !previous->runs.empty()) {
      if (previous->width != width || previous->height != height) {
        fail("the previous mask of object {} is {}x{}, but must be the picture's size, {}x{}", i + 1, previous->width,
             previous->height, width, height);
      }
      if (!prompt.box && prompt.points.empty()) {
        if (previous->area == 0) fail("the previous mask of object {} is empty, and it has no box or point", i + 1);
        prompt.box = previous->box;
      }
    }
    if (!prompt.box && prompt.points.empty()) fail("object {} has neither a box nor a point", i + 1);
    if (prompt.box) prompt.box = fit_box(*prompt.box, i + 1, right, bottom);
    for (const Point& point : prompt.points) {
      if (point.x >= 0 && point.x <= right && point.y >= 0 && point.y <= bottom) continue;
      fail("the point [{}, {}] of object {} lies outside the picture, which is {} wide and {} high", point.x, point.y,
           i + 1, width, height);
    }
  }
  return prompts;
}

}  // namespace pliant
