#include "tasks/folder/describe.h"

#include <fmt/core.h>

#include <cmath>

#include "base/text.h"
#include "tasks/json_text.h"
#include "tasks/picture/paint.h"

namespace pliant {
namespace {

std::string corners(const Box& box, int decimals, std::string_view separator) {
  return join({json_number(box.x1, decimals), json_number(box.y1, decimals), json_number(box.x2, decimals),
               json_number(box.y2, decimals)},
              separator);
}

std::string object_as_json(const FoundObject& object) {
  std::string text = "{";
  if (!object.mask || !object.label.empty()) text += fmt::format(R"("label":{},)", json_string(object.class_name()));
  text += fmt::format(R"("score":{},)", json_number(object.score, 6));
  if (object.mask) text += fmt::format(R"("area":{},)", object.mask->area);
  text += fmt::format(R"("box":[{}])", corners(object.box, 2, ","));
  if (object.mask) text += fmt::format(R"(,"rle":{})", json_rle(*object.mask));
  return text + "}";
}

}  // namespace

std::string json_rle(const Mask& mask) {
  return fmt::format(R"({{"size":[{},{}],"counts":{}}})", mask.height, mask.width, json_string(mask.coco_counts()));
}

std::string json_objects(const std::vector<FoundObject>& objects) {
  std::vector<std::string> texts;
  for (const FoundObject& object : objects) texts.push_back(object_as_json(object));
  return "[" + join(texts, ",") + "]";
}

std::string findings_as_text(TaskKind kind, const Findings& findings) {
  if (kind == TaskKind::kCaption) return fmt::format("{}: {}\n", findings.picture, findings.caption);
  const size_t count = findings.objects.size();
  std::string text = fmt::format("{}: {} {}{}\n", findings.picture, count,
                                 kind == TaskKind::kSegment ? "mask" : "object", count == 1 ? "" : "s");
  for (size_t i = 0; i < count; ++i) {
    const FoundObject& object = findings.objects[i];
    text += fmt::format("{:4}  score {:.3f}", i + 1, object.score);
    if (object.mask) text += fmt::format("  area {:8}", object.mask->area);
    text +=
        fmt::format("  box [{}]{}{}\n", corners(object.box, 0, ", "), object.label.empty() ? "" : "  ", object.label);
  }
  return text;
}

std::string findings_as_json(TaskKind kind, const Findings& findings) {
  const std::string start = R"({"picture":)" + json_string(findings.picture);
  if (kind == TaskKind::kCaption) return fmt::format("{},\"caption\":{}}}\n", start, json_string(findings.caption));
  return fmt::format("{},\"{}\":{}}}\n", start, kind == TaskKind::kSegment ? "masks" : "objects",
                     json_objects(findings.objects));
}

Picture draw_findings(Picture picture, const Findings& findings) {
  std::vector<Mask> masks;
  std::vector<Colour> colours;
  for (const FoundObject& object : findings.objects) {
    colours.push_back(colour_of(object.mask ? masks.size() : object.class_index));
    if (object.mask) masks.push_back(*object.mask);
  }
  if (!masks.empty()) picture = draw_masks(std::move(picture), masks);
  const auto line = static_cast<float>(line_width(picture));
  for (size_t i = 0; i < colours.size(); ++i) {
    if (!findings.objects[i].mask) draw_box(picture, findings.objects[i].box, colours[i], line);
  }
  // The best come first, and their labels go on top.
  for (size_t i = colours.size(); i-- > 0;) {
    const FoundObject& object = findings.objects[i];
    if (object.label.empty()) continue;
    draw_label(picture, object.box, fmt::format("{} {:.2f}", object.label, object.score), colours[i]);
  }
  draw_subtitle(picture, findings.caption);
  return picture;
}

}  // namespace pliant
