#pragma once

#include "backends/cpu/simd/conv_shape.h"

namespace pliant::cpu {

/// Pixels that are computed at once.
constexpr int kDepthwisePixels = 4;

/// A stretch of one output row of a depthwise convolution, for one panel of channels.
struct DepthwiseRun {
  /// The panel's first channel in the picture's first pixel.
  const float* picture = nullptr;
  /// [taps, width]
  const float* weights = nullptr;
  int64_t channels = 0;
  /// `channels` rounded up to whole vectors.
  int64_t width = 0;
  int64_t y = 0;
  int64_t first_x = 0;
  int64_t end_x = 0;
  float* out = nullptr;
  int64_t out_stride = 0;
};

void convolve_depthwise(const ConvShape& shape, const DepthwiseRun& run);

}  // namespace pliant::cpu
