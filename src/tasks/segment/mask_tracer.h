#pragma once

#include <array>
#include <span>
#include <vector>

#include "pliant/segment.h"
#include "tasks/segment/frame.h"

namespace pliant {

/// Turns SAM's coarse logits into a mask of the picture. SAM resizes them bilinearly to its frame, crops the padding,
/// resizes again to the picture, and keeps what is above zero. Both resizes are folded into four taps an axis here,
/// and only the neighbourhood of positive logits is visited, so the cost follows the object's size, not the picture's.
class MaskTracer {
 public:
  /// The logits that make one pixel along one axis. The first is the lowest, and the last the highest.
  struct Taps {
    std::array<int, 4> at;
    std::array<float, 4> weights;
  };

  MaskTracer(const Frame& frame, int logits_side);

  Mask trace(std::span<const float> logits, float threshold) const;

  const std::vector<Taps>& columns() const { return columns_; }
  const std::vector<Taps>& rows() const { return rows_; }

 private:
  static std::vector<Taps> taps_for(const Frame& frame, int pixels, int scaled, int logits_side);

  int logits_side_;
  std::vector<Taps> columns_;
  std::vector<Taps> rows_;
};

}  // namespace pliant
