#pragma once

#include <array>
#include <cstdint>

// The transforms of Winograd's F(4x4, 3x3). A patch of 6x6 pixels and a 3x3 kernel both become 36 points. Their
// products, point by point and summed over the channels, become 4x4 outputs: 36 multiplications in place of 144.
namespace pliant::cpu {

constexpr int kPatchSide = 6;
constexpr int kOutputSide = 4;
constexpr int kPoints = kPatchSide * kPatchSide;

/// Writes point p of channel c to to[p * point_stride + c], in whole vectors.
void transform_patch(const std::array<const float*, kPoints>& pixels, int64_t channels, float* to,
                     int64_t point_stride);

/// Writes the 6 points of row `row` for `count` kernels, a multiple of the lanes. Tap t of kernel k is
/// taps[t * tap_stride + k].
void transform_kernels(const float* taps, int64_t tap_stride, int64_t count, int row, float* to, int64_t point_stride);

/// Writes the first rows x columns outputs of a patch, one after another, each `width` long, a multiple of the lanes.
void transform_products(const float* products, int64_t point_stride, int64_t width, int64_t rows, int64_t columns,
                        float* to);

}  // namespace pliant::cpu
