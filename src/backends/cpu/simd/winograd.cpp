#include "backends/cpu/simd/winograd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/winograd.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pliant::cpu::HWY_NAMESPACE {
namespace {

template <size_t kCount>
using Line = std::array<Vector, kCount>;
using TapWeights = std::array<float, 3>;

HWY_INLINE Vector add_scaled(Vector base, float factor, Vector x) { return hn::MulAdd(splat(factor), x, base); }

// Each scheme is three transforms along one axis. Lagrange's denominators are in the last, where they cost least.

/// Evaluates at 0, a, -a, b, -b and infinity. With these a and b no constant is far from 1, so rounding errors stay
/// small.
struct StrideOne {
  static constexpr int kSide = patch_side(1);
  static constexpr float kA = 0.707106781F;
  static constexpr float kB = 1.41421356F;
  static constexpr std::array<TapWeights, kKernelSide> kTapWeights = {
      {{1, 0, 0}, {1, kA, 0.5F}, {1, -kA, 0.5F}, {1, kB, 2}, {1, -kB, 2}, {0, 0, 1}}};

  static HWY_INLINE Line<kSide> of_pixels(const Line<kSide>& d) {
    const Vector even_a = add_scaled(d[4], -2.0F, d[2]);
    const Vector odd_a = add_scaled(d[3], -2.0F, d[1]);
    const Vector even_b = add_scaled(d[4], -0.5F, d[2]);
    const Vector odd_b = add_scaled(d[3], -0.5F, d[1]);
    return {add_scaled(d[0] + d[4], -2.5F, d[2]), add_scaled(even_a, kA, odd_a),  add_scaled(even_a, -kA, odd_a),
            add_scaled(even_b, kB, odd_b),        add_scaled(even_b, -kB, odd_b), add_scaled(d[1] + d[5], -2.5F, d[3])};
  }

  static HWY_INLINE Line<kKernelSide> of_taps(Vector g0, Vector g1, Vector g2) {
    const Vector even_a = add_scaled(g0, 0.5F, g2);
    const Vector even_b = add_scaled(g0, 2.0F, g2);
    return {g0,
            add_scaled(even_a, kA, g1),
            add_scaled(even_a, -kA, g1),
            add_scaled(even_b, kB, g1),
            add_scaled(even_b, -kB, g1),
            g2};
  }

  static HWY_INLINE Line<kOutputSide> to_outputs(const Line<kSide>& m) {
    constexpr float kOverA = -2.0F / 3;  // 1 / (2 a^2 (a^2 - b^2))
    constexpr float kOverB = 1.0F / 6;
    const Vector sum_a = m[1] + m[2];
    const Vector gap_a = m[1] - m[2];
    const Vector sum_b = m[3] + m[4];
    const Vector gap_b = m[3] - m[4];
    return {add_scaled(add_scaled(m[0], kOverA, sum_a), kOverB, sum_b),
            add_scaled(gap_a * splat(kOverA * kA), kOverB * kB, gap_b), (sum_b - sum_a) * splat(1.0F / 3),
            add_scaled(add_scaled(m[5], kOverA * kA / 2, gap_a), kOverB * kB * 2, gap_b)};
  }
};

/// The even pixels are evaluated at 0, 1, -1, 2 and infinity. The four odd ones follow.
struct StrideTwo {
  static constexpr int kSide = patch_side(2);
  static constexpr std::array<TapWeights, kKernelSide> kTapWeights = {
      {{1, 0, 0}, {1, 0, 1}, {1, 0, -1}, {1, 0, 2}, {0, 0, 1}, {0, 1, 0}}};

  static HWY_INLINE Line<kSide> of_pixels(const Line<kSide>& d) {
    const Vector at_two = d[6] - d[2];
    const Vector rise = d[6] - d[4];
    return {add_scaled(at_two, 2.0F, d[0] - d[4]),
            add_scaled(rise, -2.0F, d[2]),
            add_scaled(rise, 2.0F, d[2] - d[4]),
            at_two,
            add_scaled(d[8] - d[4], -2.0F, at_two),
            d[1],
            d[3],
            d[5],
            d[7]};
  }

  static HWY_INLINE Line<kKernelSide> of_taps(Vector g0, Vector g1, Vector g2) {
    return {g0, g0 + g2, g0 - g2, add_scaled(g0, 2.0F, g2), g2, g1};
  }

  static HWY_INLINE Line<kOutputSide> to_outputs(const Line<kSide>& m) {
    const Vector at_one = m[1] * splat(-0.5F);
    const Vector even = add_scaled(at_one, -1.0F / 6, m[2]);
    const Vector odd = add_scaled(at_one, 1.0F / 6, m[2]);
    return {add_scaled(add_scaled(even + m[5], 0.5F, m[0]), 1.0F / 6, m[3]), add_scaled(odd + m[6], 2.0F / 6, m[3]),
            add_scaled(even + m[7], 4.0F / 6, m[3]), add_scaled(odd + (m[8] + m[4]), 8.0F / 6, m[3])};
  }
};

template <typename Scheme, bool kPartial>
HWY_INLINE void transform_lanes(const PatchPixels& pixels, int64_t channel, int64_t count, float* to,
                                int64_t point_stride) {
  constexpr int kSide = Scheme::kSide;
  Line<kSide> halfway[kSide];
  for (int x = 0; x < kSide; ++x) {
    Line<kSide> column;
    PLIANT_UNROLL for (int y = 0; y < kSide; ++y) {
      const float* from = pixels[y * kSide + x] + channel;
      column[y] = kPartial ? load_first(from, count) : load(from);
    }
    const Line<kSide> points = Scheme::of_pixels(column);
    PLIANT_UNROLL for (int y = 0; y < kSide; ++y) halfway[y][x] = points[y];
  }
  for (const Line<kSide>& row : halfway) {
    const Line<kSide> points = Scheme::of_pixels(row);
    PLIANT_UNROLL for (int x = 0; x < kSide; ++x, to += point_stride) store(points[x], to);
  }
}

template <typename Scheme>
void transform_patch_by(const PatchPixels& pixels, int64_t channels, float* to, int64_t point_stride) {
  int64_t c = 0;
  for (; c + kLanes <= channels; c += kLanes) transform_lanes<Scheme, false>(pixels, c, kLanes, to + c, point_stride);
  if (c < channels) transform_lanes<Scheme, true>(pixels, c, channels - c, to + c, point_stride);
}

template <typename Scheme, int kRow>
void transform_kernel_row(const float* taps, int64_t tap_stride, int64_t count, float* to, int64_t point_stride) {
  constexpr TapWeights kWeights = Scheme::kTapWeights[kRow];
  // The first row of taps that counts has the weight 1.
  constexpr int kFirst = kWeights[0] != 0 ? 0 : (kWeights[1] != 0 ? 1 : 2);
  for (int64_t k = 0; k < count; k += kLanes) {
    const auto column = [&](int x) HWY_ATTR {
      Vector sum = load(taps + (3 * kFirst + x) * tap_stride + k);
      PLIANT_UNROLL for (int y = kFirst + 1; y < 3; ++y) {
        if (kWeights[y] != 0) sum = add_scaled(sum, kWeights[y], load(taps + (3 * y + x) * tap_stride + k));
      }
      return sum;
    };
    const Line<kKernelSide> points = Scheme::of_taps(column(0), column(1), column(2));
    PLIANT_UNROLL for (int x = 0; x < kKernelSide; ++x) store(points[x], to + x * point_stride + k);
  }
}

template <typename Scheme>
void transform_products_by(const float* products, int64_t point_stride, int64_t width, int64_t rows, int64_t columns,
                           float* to) {
  constexpr int kSide = Scheme::kSide;
  for (int64_t k = 0; k < width; k += kLanes) {
    Line<kOutputSide> halfway[kSide];
    const float* from = products + k;
    for (Line<kOutputSide>& outputs : halfway) {
      Line<kSide> row;
      PLIANT_UNROLL for (int x = 0; x < kSide; ++x, from += point_stride) row[x] = load(from);
      const Line<kOutputSide> line = Scheme::to_outputs(row);
      PLIANT_UNROLL for (int x = 0; x < kOutputSide; ++x) outputs[x] = line[x];
    }
    for (int64_t x = 0; x < columns; ++x) {
      Line<kSide> column;
      PLIANT_UNROLL for (int y = 0; y < kSide; ++y) column[y] = halfway[y][x];
      const Line<kOutputSide> outputs = Scheme::to_outputs(column);
      PLIANT_UNROLL for (int y = 0; y < kOutputSide; ++y) {
        if (y < rows) store(outputs[y], to + (y * columns + x) * width + k);
      }
    }
  }
}

}  // namespace

void transform_patch(int64_t stride, const PatchPixels& pixels, int64_t channels, float* to, int64_t point_stride) {
  (stride == 1 ? transform_patch_by<StrideOne> : transform_patch_by<StrideTwo>)(pixels, channels, to, point_stride);
}

void transform_kernels(int64_t stride, const float* taps, int64_t tap_stride, int64_t count, int row, float* to,
                       int64_t point_stride) {
  with_constant<kKernelSide>(row + 1, [&](auto next) HWY_ATTR {
    (stride == 1 ? transform_kernel_row<StrideOne, next() - 1>
                 : transform_kernel_row<StrideTwo, next() - 1>)(taps, tap_stride, count, to, point_stride);
  });
}

void transform_products(int64_t stride, const float* products, int64_t point_stride, int64_t width, int64_t rows,
                        int64_t columns, float* to) {
  (stride == 1 ? transform_products_by<StrideOne> : transform_products_by<StrideTwo>)(products, point_stride, width,
                                                                                      rows, columns, to);
}

}  // namespace pliant::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pliant::cpu {

HWY_EXPORT(transform_patch);
HWY_EXPORT(transform_kernels);
HWY_EXPORT(transform_products);

void transform_patch(int64_t stride, const PatchPixels& pixels, int64_t channels, float* to, int64_t point_stride) {
  HWY_DYNAMIC_DISPATCH(transform_patch)(stride, pixels, channels, to, point_stride);
}

void transform_kernels(int64_t stride, const float* taps, int64_t tap_stride, int64_t count, int row, float* to,
                       int64_t point_stride) {
  HWY_DYNAMIC_DISPATCH(transform_kernels)(stride, taps, tap_stride, count, row, to, point_stride);
}

void transform_products(int64_t stride, const float* products, int64_t point_stride, int64_t width, int64_t rows,
                        int64_t columns, float* to) {
  HWY_DYNAMIC_DISPATCH(transform_products)(stride, products, point_stride, width, rows, columns, to);
}

}  // namespace pliant::cpu
#endif
