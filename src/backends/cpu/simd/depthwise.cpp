#include "backends/cpu/simd/depthwise.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/depthwise.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/gemm-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pliant::cpu::HWY_NAMESPACE {
namespace {

/// Pixels from `x` on, which must agree on which of their taps are inside. kPartial loads only `channels` lanes.
template <int kPixels, int kVectors, bool kPartial>
HWY_INLINE void convolve_pixels(const ConvShape& shape, const DepthwiseRun& run, int64_t x, int64_t channel) {
  const int64_t pixel_step = shape.x.stride * shape.channels;
  Sums<kPixels, kVectors> sums;
  sums.for_each([&](Vector& sum, int /*pixel*/, int64_t /*lane*/) HWY_ATTR { sum = zeros(); });
  for (int64_t tap_y = 0; tap_y < shape.y.kernel; ++tap_y) {
    const int64_t row = shape.y.source(run.y, tap_y);
    if (!shape.y.is_inside(row)) continue;
    for (int64_t tap_x = 0; tap_x < shape.x.kernel; ++tap_x) {
      const int64_t column = shape.x.source(x, tap_x);
      if (kPixels == 1 && !shape.x.is_inside(column)) continue;
      const float* in = run.picture + shape.input_position(0, row, column) + channel;
      const float* weights = run.weights + (tap_y * shape.x.kernel + tap_x) * run.width + channel;
      sums.for_each([&](Vector& sum, int pixel, int64_t lane) HWY_ATTR {
        const float* from = in + pixel * pixel_step + lane;
        sum = hn::MulAdd(kPartial ? load_first(from, HWY_MIN(kLanes, run.channels - channel)) : load(from),
                         load(weights + lane), sum);
      });
    }
  }
  float* out = run.out + (x - run.first_x) * run.out_stride + channel;
  const int64_t out_stride = run.out_stride;
  sums.for_each([&](Vector& sum, int pixel, int64_t lane) HWY_ATTR { store(sum, out + pixel * out_stride + lane); });
}

template <int kVectors, bool kPartial>
HWY_NOINLINE void convolve_run(const ConvShape& shape, const DepthwiseRun& run, int64_t channel) {
  for (int64_t x = run.first_x; x < run.end_x;) {
    const bool is_inner =
        shape.x.source(x, 0) >= 0 && shape.x.source(x + kDepthwisePixels - 1, shape.x.kernel - 1) < shape.x.input;
    if (is_inner && x + kDepthwisePixels <= run.end_x) {
      convolve_pixels<kDepthwisePixels, kVectors, kPartial>(shape, run, x, channel);
      x += kDepthwisePixels;
    } else {
      convolve_pixels<1, kVectors, kPartial>(shape, run, x++, channel);
    }
  }
}

}  // namespace

void convolve_depthwise(const ConvShape& shape, const DepthwiseRun& run) {
  if (run.channels == kPanelWidth) return convolve_run<kTileVectors, false>(shape, run, 0);
  for (int64_t channel = 0; channel < run.channels; channel += kLanes) convolve_run<1, true>(shape, run, channel);
}

}  // namespace pliant::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pliant::cpu {

HWY_EXPORT(convolve_depthwise);

void convolve_depthwise(const ConvShape& shape, const DepthwiseRun& run) {
  HWY_DYNAMIC_DISPATCH(convolve_depthwise)(shape, run);
}

}  // namespace pliant::cpu
#endif
