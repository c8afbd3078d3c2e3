#pragma once

#include <optional>
#include <span>
#include <vector>

#include "pliant/segment.h"
#include "tasks/device_engine.h"
#include "tasks/segment/convention.h"
#include "tasks/segment/frame.h"
#include "tasks/segment/upsampler.h"

namespace pliant {

/// What one decoder call made.
struct Decoded {
  /// [planes, side, side], on the device.
  Tensor logits;
  /// One for each plane.
  std::vector<float> scores;
  /// For each prompt, the planes that may answer it.
  std::vector<std::vector<int64_t>> candidates;
};

/// SAM's second half: from features and prompts to coarse logits, and from those to masks.
class SamDecoder {
 public:
  /// Prompts can share a call only if these are equal: padding them to one length would change the masks.
  struct Kind {
    int64_t points;
    /// A lone click could mean a part, a thing or a whole, and gets a candidate for each.
    bool ambiguous;
    bool has_previous;
    auto operator<=>(const Kind&) const = default;
  };

  /// Throws if the decoder does not work with features of these shapes.
  SamDecoder(TrimmedDecoder decoder, Shapes features, const EngineOptions& options);

  /// Throws for a prompt that this decoder cannot take.
  Kind kind_of(const Prompt& prompt) const;
  /// As many as the decoder takes and as fit in 512 MiB, spread evenly over the calls.
  size_t objects_per_call(const Kind& kind, size_t objects) const;
  /// One call, for prompts of one kind.
  Decoded decode(const EncodedPicture& picture, std::span<const Prompt> prompts) const;
  /// The pixels of the picture where the `chosen` planes are above `threshold`.
  std::vector<Mask> trace(const EncodedPicture& picture, const Decoded& decoded, std::span<const int64_t> chosen,
                          float threshold = 0) const;
  /// A copy on the host.
  Tensor plane(const Decoded& decoded, int64_t index) const;

 private:
  Frame frame_of(const EncodedPicture& picture) const;
  Shapes shapes_for(const Kind& kind, int64_t objects) const;
  Values values() const;
  Tensors features_of(const EncodedPicture& picture) const;
  void add_points(std::span<const Prompt> prompts, const Frame& frame, const Shapes& shapes, Tensors& inputs) const;
  void add_masks(std::span<const Prompt> prompts, const Frame& frame, const Shapes& shapes, Tensors& inputs) const;

  Model model_;
  Convention convention_;
  Shapes features_;
  Contract contract_;
  DeviceEngine engine_;
  /// The masks that the model has for a prompt.
  int64_t mask_count_ = 1;
  int64_t logits_side_ = 0;
  /// Only on a GPU.
  std::optional<Upsampler> upsampler_;
};

}  // namespace pliant
