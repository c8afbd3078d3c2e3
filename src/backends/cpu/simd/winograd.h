#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

// The transforms of Winograd's method for 3x3 kernels. A patch of pixels and a kernel both become a grid of points.
// Their products, point by point and summed over the channels, become 4x4 outputs.
//
// With a stride of 1 this is F(4, 3) along each axis: 36 multiplications in place of 144. With a stride of 2, the outer
// taps meet the even pixels through F(4, 2) and the middle tap meets the odd pixels as they are, which makes 81.
namespace pliant::cpu {

constexpr int kOutputSide = 4;
constexpr int kKernelSide = 6;
constexpr int kKernelPoints = kKernelSide * kKernelSide;

/// Of pixels, and of points.
constexpr int patch_side(int64_t stride) { return stride == 1 ? 6 : 9; }
/// The row or column of a kernel's points that multiplies this one of a patch's.
constexpr int kernel_index(int patch_index) { return std::min(patch_index, kKernelSide - 1); }

/// A patch's pixels, row after row.
using PatchPixels = std::array<const float*, 81>;

/// Writes point p of channel c to to[p * point_stride + c], in whole vectors.
void transform_patch(int64_t stride, const PatchPixels& pixels, int64_t channels, float* to, int64_t point_stride);

/// Writes the points of row `row` for `count` kernels, a multiple of the lanes. Tap t of kernel k is
/// taps[t * tap_stride + k].
void transform_kernels(int64_t stride, const float* taps, int64_t tap_stride, int64_t count, int row, float* to,
                       int64_t point_stride);

/// Writes the first rows x columns outputs of a patch, one after another, each `width` long, a multiple of the lanes.
void transform_products(int64_t stride, const float* products, int64_t point_stride, int64_t width, int64_t rows,
                        int64_t columns, float* to);

}  // namespace pliant::cpu
