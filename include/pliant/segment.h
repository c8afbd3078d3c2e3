#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "pliant/box.h"
#include "pliant/engine.h"
#include "pliant/model.h"
#include "pliant/picture.h"

namespace pliant {

/// A click on the object, or with `inside` false, on something that is not part of it.
struct Point {
  float x = 0;
  float y = 0;
  bool inside = true;
  bool operator==(const Point&) const = default;
};

/// One object: a box around it, clicks, or both.
struct Prompt {
  std::optional<Box> box;
  std::vector<Point> points;
  bool operator==(const Prompt&) const = default;
};

/// An object's pixels, kept as runs so that hundreds of masks of a large picture take little memory.
struct Mask {
  int width = 0;
  int height = 0;
  /// The model's own estimate of the mask's IoU with the true one.
  float score = 0;
  int64_t area = 0;
  /// The tightest box; x2 and y2 lie one past the last pixel. All zero for an empty mask.
  Box box;
  /// Lengths of runs down each column in turn, by turns outside and inside the object, as COCO counts them.
  std::vector<uint32_t> runs;

  /// 1 inside the object and 0 outside, row by row.
  std::vector<uint8_t> pixels() const;
  /// The runs as the text of COCO's compressed "counts".
  std::string coco_counts() const;
};

/// What the encoder made of a picture. It answers any number of prompts.
struct EncodedPicture {
  int width = 0;
  int height = 0;
  Tensor embeddings;
};

/// Finds objects' masks with Segment Anything. Copies share their state, and may be used from several threads.
class Segmenter {
 public:
  static constexpr const char* kDefaultModel = "facebook/sam-vit-base";

  /// Precision::kAuto leaves the decoder in fp32 on every device.
  explicit Segmenter(const Model& model, const EngineOptions& options = {});

  /// The slow part, needed once for each picture.
  EncodedPicture encode(const Picture& picture) const;
  /// A mask for each prompt, in order. Prompts with equally many points share one decoder call, or several if they
  /// would need more than 512 MiB. A lone click is ambiguous, and gets the best-scored of the model's candidates.
  /// A box that overhangs the picture is clipped; an inverted one, or a box or point outside it, is an error.
  std::vector<Mask> segment(const EncodedPicture& picture, const std::vector<Prompt>& prompts) const;
  std::vector<Mask> segment(const Picture& picture, const std::vector<Prompt>& prompts) const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

/// The picture with each mask tinted and outlined in a colour of its own, and the prompts, if given, drawn over it.
Picture draw_masks(Picture picture, const std::vector<Mask>& masks, const std::vector<Prompt>& prompts = {});

}  // namespace pliant
