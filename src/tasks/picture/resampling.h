#pragma once

#include "runtime/resampler.h"

namespace pliant {

/// Whose resize of 8-bit pictures to follow, byte for byte. All but OpenCV's are antialiased.
enum class Resampling {
  kPillowBilinear,
  kPillowBicubic,
  kTorchBilinear,
  kTorchBicubic,
  kOpenCvBilinear,
  kOpenCvNearest
};

/// Each pass rounds, so their order shows in the result.
bool filters_columns_first(Resampling resampling, int width_lost, int height_lost);

/// The filters from a width, and from a height, to another.
AxisFilter filter_across(Resampling resampling, int from, int to);
AxisFilter filter_down(Resampling resampling, int from, int to);

}  // namespace pliant
