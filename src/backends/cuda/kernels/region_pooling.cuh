// RoiAlign with any number of samples. A thread has one channel of one bin, so a warp reads neighbouring numbers. The
// source that includes this defines Number and kMode.
#pragma once

#include "routine_arguments.cuh"
#include "scalar.cuh"

using namespace generated;
using namespace routines;

// The two pixels that a sample lies between along one axis.
struct Sample {
  bool is_in_map;
  Int64 pixels[2];
  float weights[2];
};

// One side of a bin. A vast box has countless samples, so only those from `first` on that can be in the map are tried.
struct Side {
  PLIANT_INLINE Side(float origin, float bin_length, Int64 bin, Int64 map_size, Int64 wanted)
      : start(__fadd_rn(origin, __fmul_rn(bin, bin_length))), length(bin_length), size(map_size) {
    count = wanted > 0 ? wanted : fmaxf(ceilf(length), 0);
    first = wanted > 0 ? 0 : fmaxf(floorf((-1 - start) / length * count) - 1, 0);
    tried = wanted > 0 ? wanted : Int64(fminf(fmaxf(count - first, 0), 2 * size + 8));
  }

  PLIANT_INLINE Sample sample(Int64 k) const {
    const float at = start + (first + k + 0.5f) * length / count;
    const float inside = fminf(fmaxf(at, 0), size - 1);
    const Int64 low = minimum(Int64(inside), size - 1);
    const float fraction = inside - floorf(inside);
    return {at >= -1 && at <= size, {low, minimum(low + 1, size - 1)}, {1 - fraction, fraction}};
  }

  float start, length;
  Int64 size;
  float count, first;
  Int64 tried;
};

extern "C" __global__ void pliant_pool_regions(const Number* pixels, const Int64* planes, const float* frames,
                                               RegionSizes sizes, Number* results) {
  let_next_kernel_start();
  wait_for_previous_kernel();
  const Int64 number = Int64(blockIdx.x) * blockDim.x + threadIdx.x;
  const Int64 bin = number / sizes.channels, region = bin / (sizes.rows * sizes.columns);
  if (region >= sizes.regions) return;
  const Int64* plane = planes + 3 * region;
  const float* frame = frames + 4 * region;
  const Side down(frame[0], frame[2], bin / sizes.columns % sizes.rows, plane[0], sizes.samples);
  const Side across(frame[1], frame[3], bin % sizes.columns, plane[1], sizes.samples);
  const Number* picture = pixels + plane[2] * sizes.channels + number % sizes.channels;

  Number total = 0;
  Int64 seen = 0;
  for (Int64 i = 0; i < down.tried; ++i) {
    const Sample y = down.sample(i);
    for (Int64 j = 0; j < across.tried && y.is_in_map; ++j) {
      const Sample x = across.sample(j);
      if (!x.is_in_map) continue;
      Number value = 0;
#pragma unroll
      for (int k = 0; k < 4; ++k) {
        const Number term = y.weights[k / 2] * x.weights[k % 2] *
                            picture[(y.pixels[k / 2] * plane[1] + x.pixels[k % 2]) * sizes.channels];
        value = kMode == kLargestCorner && k > 0 ? maximum(value, term) : value + term;
      }
      total = kMode != kAverage && seen > 0 ? maximum(total, value) : total + value;
      ++seen;
    }
  }
  const float count = down.count * across.count;
  if (kMode == kAverage) total /= fmaxf(count, 1);
  results[number] = kMode != kAverage && seen < count ? maximum(total, Number(0)) : total;
}
