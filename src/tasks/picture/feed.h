#pragma once

#include <array>
#include <memory>
#include <optional>
#include <span>

#include "formats/config.h"
#include "pliant/engine.h"
#include "pliant/picture.h"
#include "tasks/picture/resampling.h"

namespace pliant {

/// Each channel becomes (byte * scale - mean) / deviation. The defaults are ImageNet's.
struct Normalisation {
  float scale = 1 / 255.0F;
  std::array<float, 3> mean{0.485F, 0.456F, 0.406F};
  std::array<float, 3> deviation{0.229F, 0.224F, 0.225F};

  /// From the settings of an image processor of transformers. What they leave out is as in `defaults`.
  static Normalisation from(const Config& config, const Normalisation& defaults);
  static Normalisation from(const Config& config) { return from(config, {}); }
  /// Only multiplies.
  static Normalisation scaling(float scale) { return {scale, {0, 0, 0}, {1, 1, 1}}; }
};

/// What a model does to every picture.
struct FeedRecipe {
  Resampling resampling = Resampling::kPillowBilinear;
  /// In the tensor's order of channels.
  Normalisation normalisation;
  bool blue_first = false;
  /// [N, H, W, 3], not [N, 3, H, W].
  bool channels_last = false;
  /// float32, float16 or uint8.
  DType type = DType::kF32;
  /// The colour around the picture, before normalising and in the tensor's order of channels. Without it, the padding
  /// is 0 after normalising.
  std::optional<std::array<float, 3>> padding;
};

/// A picture is resized to `width` by `height`, and put on a canvas with its top left corner at (`left`, `top`).
struct Placement {
  int width = 0;
  int height = 0;
  int canvas_width = width;
  int canvas_height = height;
  int left = 0;
  int top = 0;
};

/// Turns pictures of any size into a model's input, on the device where the model runs. Only the picture's own bytes
/// travel to a GPU. Copies share their state, and may be used from several threads.
class PictureFeed {
 public:
  PictureFeed(const Engine& engine, const FeedRecipe& recipe);

  /// [1, 3, canvas_height, canvas_width], ready for any context of any engine on the device. Its memory is used again
  /// once the last copy of the tensor is gone.
  Tensor operator()(const Picture& picture, const Placement& placement) const;
  /// A batch. The canvases must be alike.
  Tensor operator()(std::span<const Picture> pictures, std::span<const Placement> placements) const;

 private:
  struct State;
  std::shared_ptr<void> lend(size_t bytes) const;

  std::shared_ptr<State> state_;
};

}  // namespace pliant
