#pragma once

#include <array>

#include "formats/config.h"
#include "pliant/segment.h"

namespace pliant {

/// Each channel becomes (byte * scale - mean) / deviation. The defaults are ImageNet's.
struct Normalisation {
  float scale = 1 / 255.0F;
  std::array<float, 3> mean{0.485F, 0.456F, 0.406F};
  std::array<float, 3> deviation{0.229F, 0.224F, 0.225F};

  /// From the settings of an image processor of transformers.
  static Normalisation from(const Config& config);
};

/// How a picture sits in SAM's square input: scaled until its long side fills it, in the top left corner.
class Frame {
 public:
  Frame(int width, int height, int side);

  /// [1, 3, side, side], zero beyond the picture.
  Tensor pixel_values(const Picture& picture, const Normalisation& normalisation) const;
  std::array<float, 2> place(float x, float y) const;

  int width() const { return width_; }
  int height() const { return height_; }
  int side() const { return side_; }
  int scaled_width() const { return scaled_width_; }
  int scaled_height() const { return scaled_height_; }

 private:
  int width_;
  int height_;
  int side_;
  int scaled_width_;
  int scaled_height_;
};

}  // namespace pliant
