#include "backends/cpu/simd/gemm.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/gemm.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/gemm-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pliant::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kLineFloats = 16;

/// Sums kRows rows into `to`.
template <int kRows, int kVectors>
HWY_NOINLINE void multiply_tile(const PanelProduct& product, int64_t first_row, const char* upcoming, int64_t step,
                                float* to, int64_t to_stride) {
  const int64_t a_stride = product.a_stride;
  const float* a = product.a + first_row * a_stride;
  const float* b = product.b;
  Sums<kRows, kVectors> sums;
  sums.for_each([&](Vector& sum, int /*row*/, int64_t /*column*/) HWY_ATTR { sum = zeros(); });
  const float* end = a + product.depth;
  do {
    // Short rows end before the hardware has learnt to fetch them, so ask for the next tile's.
    const float* below = a + kRows * a_stride;
    PLIANT_UNROLL for (int r = 0; r < kRows; ++r) prefetch(below + r * a_stride);
    const float* end_of_line = HWY_MIN(end, a + kLineFloats);
    do {
      prefetch(upcoming);
      upcoming += step;
      sums.add_outer_product(a, a_stride, b);
      b += kVectors * kLanes;
    } while (++a != end_of_line);
  } while (a != end);
  if (product.accumulate) {
    const float* c = product.c + first_row * product.c_stride;
    sums.for_each([&](Vector& sum, int row, int64_t column)
                      HWY_ATTR { sum += load(c + row * product.c_stride + column); });
  }
  sums.for_each([&](Vector& sum, int row, int64_t column) HWY_ATTR { store(sum, to + row * to_stride + column); });
}

/// Asks for what the tile after next will read and write when it finishes.
HWY_NOINLINE void prefetch_finish(const PanelProduct& product, int64_t row) {
  product.finish->for_each_full_plane([&](const Plane& plane) {
    const float* first = plane.at(product.first_row + row + 2 * kTileRows, product.first_column);
    for (int64_t k = 0; k < product.columns; k += kLineFloats) {
      PLIANT_UNROLL for (int r = 0; r < kTileRows; ++r) prefetch(first + r * plane.stride + k);
    }
  });
}

}  // namespace

void multiply(const PanelProduct& product) {
  constexpr int64_t kLineBytes = 64;
  const int64_t steps = (product.rows + kTileRows - 1) / kTileRows * product.depth;
  const int64_t step = HWY_MIN(kLineBytes, (product.upcoming.bytes + steps - 1) / steps);
  const auto* upcoming = static_cast<const char*>(step > 0 ? product.upcoming.data : product.b);
  HWY_ALIGN float sums[kTileRows * kPanelWidth];
  with_constant<kTileVectors>(product.width / kLanes, [&](auto vectors) HWY_ATTR {
    for_each_row_tile(product.rows, [&](int64_t first, auto rows) HWY_ATTR {
      if (product.lookahead != nullptr) product.lookahead->take_turn();
      if (product.finish == nullptr) {
        multiply_tile<rows(), vectors()>(product, first, upcoming, step, product.c + first * product.c_stride,
                                         product.c_stride);
      } else {
        if (!product.finish_is_fetched) prefetch_finish(product, first);
        multiply_tile<rows(), vectors()>(product, first, upcoming, step, sums, kPanelWidth);
        finish_tile(*product.finish, {.rows = rows(),
                                      .columns = product.columns,
                                      .first_row = product.first_row + first,
                                      .first_column = product.first_column,
                                      .results = sums,
                                      .results_stride = kPanelWidth});
      }
      upcoming += step * product.depth;
    });
  });
}

void copy_rows(const float* from, int64_t from_stride, float* to, int64_t to_stride, int64_t rows, int64_t columns) {
  const int64_t whole = columns / kLanes * kLanes;
  for (int64_t row = 0; row < rows; ++row, from += from_stride, to += to_stride) {
    for (int64_t k = 0; k < whole; k += kLanes) store(load(from + k), to + k);
    if (whole == columns) continue;
    if (whole > 0) {
      store(load(from + columns - kLanes), to + columns - kLanes);
    } else {
      store_first(load_first(from, columns), to, columns);
    }
  }
}

void describe_target(VectorTarget* target) { *target = {hwy::TargetName(HWY_TARGET), kLanes, kPanelWidth}; }

}  // namespace pliant::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pliant::cpu {

HWY_EXPORT(multiply);
HWY_EXPORT(copy_rows);
HWY_EXPORT(describe_target);

void multiply(const PanelProduct& product) { HWY_DYNAMIC_DISPATCH(multiply)(product); }

void copy_rows(const float* from, int64_t from_stride, float* to, int64_t to_stride, int64_t rows, int64_t columns) {
  HWY_DYNAMIC_DISPATCH(copy_rows)(from, from_stride, to, to_stride, rows, columns);
}

VectorTarget vector_target() {
  VectorTarget target;
  HWY_DYNAMIC_DISPATCH(describe_target)(&target);
  return target;
}

}  // namespace pliant::cpu
#endif
