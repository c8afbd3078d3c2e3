#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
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
  /// The decoder's coarse float32 logits, [256, 256], if SegmentOptions asked for them.
  Tensor logits;

  /// 1 inside the object and 0 outside, row by row.
  std::vector<uint8_t> pixels() const;
  /// The runs as the text of COCO's compressed "counts".
  std::string coco_counts() const;
  /// The mask that such a text describes. Throws if it is not one of that size.
  static Mask from_coco_counts(int width, int height, std::string_view counts);
};

/// One object: a box around it, clicks, or both.
struct Prompt {
  std::optional<Box> box;
  std::vector<Point> points;
  /// An earlier mask of the object, to improve on. Its logits are used if it has them, else its pixels. By itself, it
  /// is prompted with its own box.
  std::shared_ptr<const Mask> previous;
  bool operator==(const Prompt&) const = default;
};

/// What the encoder made of a picture. It answers any number of prompts. Its tensors are on the segmenter's device.
struct EncodedPicture {
  int width = 0;
  int height = 0;
  Tensor embeddings;
  /// What some exported decoders take besides, by their inputs' names.
  Tensors more_features;
};

struct SegmentOptions {
  /// Keeps each mask's logits, for use as the next prompt's previous mask.
  bool keep_logits = false;
};

/// The defaults are those of Meta's automatic mask generator.
struct EverythingOptions {
  static constexpr int kLargestGrid = 256;

  /// Clicks along each side of the picture.
  int grid = 32;
  /// A mask must score more than this.
  float min_score = 0.88F;
  /// The least ratio of a mask's areas at the logits 1 and -1.
  float min_stability = 0.95F;
  /// Of two masks whose boxes have a greater IoU, the one with the lower score is dropped.
  float max_overlap = 0.7F;
  /// In pixels.
  int64_t min_area = 1;
};

/// Finds objects' masks with Segment Anything. Copies share their state, and may be used from several threads.
class Segmenter {
 public:
  static constexpr const char* kDefaultModel = "facebook/sam-vit-base";

  /// From a checkpoint of SAM, SlimSAM or EfficientViT-SAM, or a pair of ONNX files that were loaded as one model.
  /// Precision::kAuto leaves the decoder in fp32 on every device, and the encoder too if it overflows in fp16.
  explicit Segmenter(const Model& model, const EngineOptions& options = {});
  /// The encoder of one model with the decoder of another. Throws if they do not fit.
  Segmenter(const Model& encoder, const Model& decoder, const EngineOptions& options = {});

  /// The slow part, needed once for each picture.
  EncodedPicture encode(const Picture& picture) const;
  /// A mask for each prompt, in order. Prompts with equally many points share one decoder call, or several if they
  /// would need more than 512 MiB. A lone click is ambiguous, and gets the best-scored of the model's candidates.
  /// A box that overhangs the picture is clipped; an inverted one, or a box or point outside it, is an error.
  std::vector<Mask> segment(const EncodedPicture& picture, const std::vector<Prompt>& prompts,
                            const SegmentOptions& options = {}) const;
  std::vector<Mask> segment(const Picture& picture, const std::vector<Prompt>& prompts,
                            const SegmentOptions& options = {}) const;
  /// Clicks on a grid, and returns the confident and stable masks without repeats, the best first.
  std::vector<Mask> everything(const EncodedPicture& picture, const EverythingOptions& options = {}) const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

/// The picture with each mask tinted and outlined in a colour of its own, and the prompts, if given, drawn over it.
Picture draw_masks(Picture picture, const std::vector<Mask>& masks, const std::vector<Prompt>& prompts = {});

}  // namespace pliant
