#pragma once

#include <algorithm>

#include "pliant/segment.h"

namespace pliant {

/// From `first` to `last`, both included.
struct Extent {
  int first = 1 << 30;
  int last = -1;

  void include(int index) { *this = {std::min(first, index), std::max(last, index)}; }
};

/// Makes a mask's runs, area and box from the object's stretches, taken in column order.
class RunWriter {
 public:
  RunWriter(int width, int height) : mask_{.width = width, .height = height} {}

  void add(int x, int top, int bottom) {
    const auto start = static_cast<uint32_t>(x) * mask_.height + top;
    if (start != end_ || mask_.runs.empty()) mask_.runs.insert(mask_.runs.end(), {start - end_, 0});
    mask_.runs.back() += bottom - top;
    mask_.area += bottom - top;
    end_ = start + (bottom - top);
    columns_.include(x);
    rows_.include(top);
    rows_.include(bottom - 1);
  }

  Mask finish() && {
    const auto total = static_cast<uint32_t>(mask_.width) * mask_.height;
    if (end_ < total) mask_.runs.push_back(total - end_);
    if (mask_.area > 0) {
      mask_.box = {static_cast<float>(columns_.first), static_cast<float>(rows_.first),
                   static_cast<float>(columns_.last + 1), static_cast<float>(rows_.last + 1)};
    }
    return std::move(mask_);
  }

 private:
  Mask mask_;
  uint32_t end_ = 0;
  Extent columns_;
  Extent rows_;
};

}  // namespace pliant
