#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pliant/box.h"
#include "pliant/segment.h"

namespace pliant {

enum class TaskKind { kSegment, kDetect, kCaption };

/// What follows a picture's stem in the name of its drawing.
constexpr std::string_view drawing_ending(TaskKind kind) {
  if (kind == TaskKind::kSegment) return ".masks.png";
  return kind == TaskKind::kDetect ? ".boxes.png" : ".caption.png";
}

/// In pixels from the picture's top left corner.
struct Place {
  double x = 0;
  double y = 0;
  bool operator==(const Place&) const = default;
};
using Outline = std::vector<Place>;

struct FoundObject {
  /// Empty for an object of no class, which label files call "object".
  std::string label;
  /// The label's place among the model's classes.
  int class_index = 0;
  float score = 0;
  Box box;
  std::optional<Mask> mask;
  /// For an object from a label file, its parts in place of a mask.
  std::vector<Outline> outlines;
  /// Pascal VOC's mark for an object that scores leave out.
  bool is_difficult = false;

  std::string class_name() const { return label.empty() ? "object" : label; }
};

/// What a task found in one picture.
struct Findings {
  std::vector<FoundObject> objects;
  std::string caption;
  /// The path as the user gave it, and the upright picture's size. The folder runner fills these in.
  std::string picture;
  int width = 0;
  int height = 0;
};

/// An object with the mask's own score and box.
inline FoundObject object_of(Mask mask) { return {.score = mask.score, .box = mask.box, .mask = std::move(mask)}; }

}  // namespace pliant
