#include "backends/cpu/simd/winograd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/winograd.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pliant::cpu::HWY_NAMESPACE {
namespace {

// Polynomials are evaluated at 0, a, -a, b, -b and infinity. With a = 1 / sqrt 2 and b = sqrt 2 no constant is far from
// 1, which keeps the rounding errors small. Lagrange's denominators are in the last transform, where they cost least.
constexpr float kA = 0.707106781F;
constexpr float kB = 1.41421356F;
constexpr float kOverA = -2.0F / 3;  // 1 / (2 a^2 (a^2 - b^2))
constexpr float kOverB = 1.0F / 6;

using Six = std::array<Vector, kPatchSide>;
using Four = std::array<Vector, kOutputSide>;

HWY_INLINE Vector add_scaled(Vector base, float factor, Vector x) { return hn::MulAdd(splat(factor), x, base); }

HWY_INLINE Six points_of_pixels(const Six& d) {
  const Vector even_a = add_scaled(d[4], -2.0F, d[2]);
  const Vector odd_a = add_scaled(d[3], -2.0F, d[1]);
  const Vector even_b = add_scaled(d[4], -0.5F, d[2]);
  const Vector odd_b = add_scaled(d[3], -0.5F, d[1]);
  return {add_scaled(d[0] + d[4], -2.5F, d[2]), add_scaled(even_a, kA, odd_a),  add_scaled(even_a, -kA, odd_a),
          add_scaled(even_b, kB, odd_b),        add_scaled(even_b, -kB, odd_b), add_scaled(d[1] + d[5], -2.5F, d[3])};
}

HWY_INLINE Six points_of_taps(Vector g0, Vector g1, Vector g2) {
  const Vector even_a = add_scaled(g0, 0.5F, g2);
  const Vector even_b = add_scaled(g0, 2.0F, g2);
  return {g0,
          add_scaled(even_a, kA, g1),
          add_scaled(even_a, -kA, g1),
          add_scaled(even_b, kB, g1),
          add_scaled(even_b, -kB, g1),
          g2};
}

HWY_INLINE Four outputs_of_points(const Six& m) {
  const Vector sum_a = m[1] + m[2];
  const Vector gap_a = m[1] - m[2];
  const Vector sum_b = m[3] + m[4];
  const Vector gap_b = m[3] - m[4];
  return {add_scaled(add_scaled(m[0], kOverA, sum_a), kOverB, sum_b),
          add_scaled(gap_a * splat(kOverA * kA), kOverB * kB, gap_b), (sum_b - sum_a) * splat(1.0F / 3),
          add_scaled(add_scaled(m[5], kOverA * kA / 2, gap_a), kOverB * kB * 2, gap_b)};
}

template <bool kPartial>
HWY_INLINE void transform_lanes(const std::array<const float*, kPoints>& pixels, int64_t channel, int64_t count,
                                float* to, int64_t point_stride) {
  Six columns[kPatchSide];
  for (int x = 0; x < kPatchSide; ++x) {
    Six column;
    PLIANT_UNROLL for (int y = 0; y < kPatchSide; ++y) {
      const float* from = pixels[y * kPatchSide + x] + channel;
      column[y] = kPartial ? load_first(from, count) : load(from);
    }
    const Six points = points_of_pixels(column);
    PLIANT_UNROLL for (int y = 0; y < kPatchSide; ++y) columns[y][x] = points[y];
  }
  for (const Six& row : columns) {
    const Six points = points_of_pixels(row);
    PLIANT_UNROLL for (int x = 0; x < kPatchSide; ++x, to += point_stride) store(points[x], to);
  }
}

}  // namespace

void transform_patch(const std::array<const float*, kPoints>& pixels, int64_t channels, float* to,
                     int64_t point_stride) {
  int64_t c = 0;
  for (; c + kLanes <= channels; c += kLanes) transform_lanes<false>(pixels, c, kLanes, to + c, point_stride);
  if (c < channels) transform_lanes<true>(pixels, c, channels - c, to + c, point_stride);
}

void transform_kernels(const float* taps, int64_t tap_stride, int64_t count, int row, float* to, int64_t point_stride) {
  const auto store_points = [&](const Six& points, int64_t k) HWY_ATTR {
    PLIANT_UNROLL for (int x = 0; x < kPatchSide; ++x) store(points[x], to + x * point_stride + k);
  };
  if (row == 0 || row == kPatchSide - 1) {
    const float* from = taps + (row == 0 ? 0 : 6 * tap_stride);
    for (int64_t k = 0; k < count; k += kLanes) {
      store_points(points_of_taps(load(from + k), load(from + tap_stride + k), load(from + 2 * tap_stride + k)), k);
    }
    return;
  }
  const float point = (row <= 2 ? kA : kB) * (row % 2 == 1 ? 1.0F : -1.0F);
  for (int64_t k = 0; k < count; k += kLanes) {
    const auto column = [&](int x) HWY_ATTR {
      const float* from = taps + x * tap_stride + k;
      return add_scaled(load(from), point, add_scaled(load(from + 3 * tap_stride), point, load(from + 6 * tap_stride)));
    };
    store_points(points_of_taps(column(0), column(1), column(2)), k);
  }
}

void transform_products(const float* products, int64_t point_stride, int64_t width, int64_t rows, int64_t columns,
                        float* to) {
  for (int64_t k = 0; k < width; k += kLanes) {
    Six halfway[kOutputSide];
    PLIANT_UNROLL for (int x = 0; x < kPatchSide; ++x) {
      Six column;
      PLIANT_UNROLL for (int y = 0; y < kPatchSide; ++y) column[y] =
          load(products + (y * kPatchSide + x) * point_stride + k);
      const Four outputs = outputs_of_points(column);
      PLIANT_UNROLL for (int y = 0; y < kOutputSide; ++y) halfway[y][x] = outputs[y];
    }
    PLIANT_UNROLL for (int y = 0; y < kOutputSide; ++y) {
      const Four outputs = outputs_of_points(halfway[y]);
      PLIANT_UNROLL for (int x = 0; x < kOutputSide; ++x) {
        if (y < rows && x < columns) store(outputs[x], to + (y * columns + x) * width + k);
      }
    }
  }
}

}  // namespace pliant::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pliant::cpu {

HWY_EXPORT(transform_patch);
HWY_EXPORT(transform_kernels);
HWY_EXPORT(transform_products);

void transform_patch(const std::array<const float*, kPoints>& pixels, int64_t channels, float* to,
                     int64_t point_stride) {
  HWY_DYNAMIC_DISPATCH(transform_patch)(pixels, channels, to, point_stride);
}

void transform_kernels(const float* taps, int64_t tap_stride, int64_t count, int row, float* to, int64_t point_stride) {
  HWY_DYNAMIC_DISPATCH(transform_kernels)(taps, tap_stride, count, row, to, point_stride);
}

void transform_products(const float* products, int64_t point_stride, int64_t width, int64_t rows, int64_t columns,
                        float* to) {
  HWY_DYNAMIC_DISPATCH(transform_products)(products, point_stride, width, rows, columns, to);
}

}  // namespace pliant::cpu
#endif
