#include "tasks/segment/frame.h"

#include <algorithm>
#include <cmath>

namespace pliant {
namespace {

int scaled(int length, int longest, int side) {
  return std::max(1, static_cast<int>(std::floor(length * (static_cast<double>(side) / longest) + 0.5)));
}

}  // namespace

Frame::Frame(int width, int height, int side, bool stretched)
    : width_(width),
      height_(height),
      side_(side),
      stretched_(stretched),
      scaled_width_(stretched ? side : scaled(width, std::max(width, height), side)),
      scaled_height_(stretched ? side : scaled(height, std::max(width, height), side)) {}

std::array<float, 2> Frame::place(float x, float y) const {
  return {static_cast<float>(x * (static_cast<double>(scaled_width_) / width_)),
          static_cast<float>(y * (static_cast<double>(scaled_height_) / height_))};
}

}  // namespace pliant
