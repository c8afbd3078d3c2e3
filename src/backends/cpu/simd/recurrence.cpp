#include "backends/cpu/simd/recurrence.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/recurrence.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/gemm-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pliant::cpu::HWY_NAMESPACE {
namespace {

template <int kRows>
HWY_INLINE void multiply_rows(const float* matrix, const float* vector, int64_t columns, float* products) {
  Sums<kRows, 1> sums;
  sums.for_each([&](Vector& sum, int /*row*/, int64_t /*lane*/) HWY_ATTR { sum = zeros(); });
  int64_t k = 0;
  for (; k + kLanes <= columns; k += kLanes) {
    const Vector x = load(vector + k);
    sums.for_each([&](Vector& sum, int row, int64_t /*lane*/)
                      HWY_ATTR { sum = hn::MulAdd(load(matrix + row * columns + k), x, sum); });
  }
  sums.for_each([&](Vector& sum, int row, int64_t /*lane*/) HWY_ATTR {
    if (const int64_t rest = columns - k; rest > 0)
      sum = hn::MulAdd(load_first(matrix + row * columns + k, rest), load_first(vector + k, rest), sum);
    products[row] = hn::GetLane(hn::SumOfLanes(kFloats, sum));
  });
}

template <typename Function>
HWY_INLINE void change_in_place(float* values, int64_t count, const Function& function) {
  int64_t k = 0;
  for (; k + kLanes <= count; k += kLanes) store(function(load(values + k)), values + k);
  if (k < count) store_first(function(load_first(values + k, count - k)), values + k, count - k);
}

}  // namespace

void multiply_by_vector(const float* matrix, const float* vector, int64_t rows, int64_t columns, float* products) {
  constexpr int kRows = 4;
  int64_t row = 0;
  for (; row + kRows <= rows; row += kRows)
    multiply_rows<kRows>(matrix + row * columns, vector, columns, products + row);
  for (; row < rows; ++row) multiply_rows<1>(matrix + row * columns, vector, columns, products + row);
}

void sigmoid_in_place(float* values, int64_t count) {
  change_in_place(values, count, [](Vector x) HWY_ATTR { return sigmoid(x); });
}

void tanh_in_place(float* values, int64_t count) {
  change_in_place(values, count, [](Vector x) HWY_ATTR { return tanh(x); });
}

}  // namespace pliant::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pliant::cpu {

HWY_EXPORT(multiply_by_vector);
HWY_EXPORT(sigmoid_in_place);
HWY_EXPORT(tanh_in_place);

void multiply_by_vector(const float* matrix, const float* vector, int64_t rows, int64_t columns, float* products) {
  HWY_DYNAMIC_DISPATCH(multiply_by_vector)(matrix, vector, rows, columns, products);
}

void sigmoid_in_place(float* values, int64_t count) { HWY_DYNAMIC_DISPATCH(sigmoid_in_place)(values, count); }

void tanh_in_place(float* values, int64_t count) { HWY_DYNAMIC_DISPATCH(tanh_in_place)(values, count); }

}  // namespace pliant::cpu
#endif
