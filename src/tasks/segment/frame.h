#pragma once

#include <array>

#include "pliant/segment.h"
#include "tasks/picture/feed.h"

namespace pliant {

/// How a picture sits in SAM's square input: scaled until its long side fills it, in the top left corner.
class Frame {
 public:
  Frame(int width, int height, int side);

  Placement placement() const { return {scaled_width_, scaled_height_, side_, side_}; }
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
