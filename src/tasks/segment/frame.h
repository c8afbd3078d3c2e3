#pragma once

#include <array>

namespace pliant {

/// How a picture sits in SAM's square: scaled until its long side fills it, in the top left corner. SAM 2 stretches it
/// over the whole square.
class Frame {
 public:
  Frame(int width, int height, int side, bool stretched = false);

  std::array<float, 2> place(float x, float y) const;

  int width() const { return width_; }
  int height() const { return height_; }
  int side() const { return side_; }
  bool stretched() const { return stretched_; }
  int scaled_width() const { return scaled_width_; }
  int scaled_height() const { return scaled_height_; }

 private:
  int width_;
  int height_;
  int side_;
  bool stretched_;
  int scaled_width_;
  int scaled_height_;
};

}  // namespace pliant
