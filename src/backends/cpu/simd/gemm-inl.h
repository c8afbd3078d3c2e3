// The inner loop of every product. Highway includes this once for each target.
#if defined(PLIANT_CPU_GEMM_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef PLIANT_CPU_GEMM_INL_H
#undef PLIANT_CPU_GEMM_INL_H
#else
#define PLIANT_CPU_GEMM_INL_H
#endif

#include "backends/cpu/simd/gemm.h"
#include "backends/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pliant::cpu::HWY_NAMESPACE {

/// kTileRows rows of this many sums, one row of the right matrix and a broadcast element fill the registers.
constexpr int kTileVectors = HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_NEON ? 4 : 2;
constexpr int64_t kPanelWidth = kTileVectors * kLanes;

/// A block of a product that is held in registers.
template <int kRows, int kVectors>
struct Sums {
  Vector at[kRows][kVectors];

  template <typename Action>
  HWY_INLINE void for_each(const Action& action) {
    PLIANT_UNROLL for (int r = 0; r < kRows; ++r) {
      PLIANT_UNROLL for (int v = 0; v < kVectors; ++v) action(at[r][v], r, v * kLanes);
    }
  }

  /// Adds the outer product of the column a[r * a_stride] and the row b.
  HWY_INLINE void add_outer_product(const float* a, int64_t a_stride, const float* b) {
    Vector right[kVectors];
    PLIANT_UNROLL for (int v = 0; v < kVectors; ++v) right[v] = load(b + v * kLanes);
    PLIANT_UNROLL for (int r = 0; r < kRows; ++r) {
      const Vector left = splat(a[r * a_stride]);
      PLIANT_UNROLL for (int v = 0; v < kVectors; ++v) at[r][v] = hn::MulAdd(left, right[v], at[r][v]);
    }
  }
};

/// Cuts `rows` into tiles of nearly equal height, since a low one cannot keep the multipliers busy. Calls
/// action(first row, the height as a constant).
template <typename Action>
HWY_INLINE void for_each_row_tile(int64_t rows, const Action& action) {
  for (int64_t first = 0, tiles = (rows + kTileRows - 1) / kTileRows; tiles > 0; --tiles) {
    const int64_t left = rows - first;
    const int64_t height = left > (kTileRows - 1) * tiles ? kTileRows : (left + tiles - 1) / tiles;
    with_constant<kTileRows>(height, [&](auto constant) HWY_ATTR { action(first, constant); });
    first += height;
  }
}

}  // namespace pliant::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
