// The scalar operations of plan/op.h, and arithmetic on indices, for generated code.
#pragma once

#include "common.cuh"

// Repeats a statement for each of the neighbouring points, or lanes, that a thread handles at once.
#define FOR_LANES _Pragma("unroll") for (int l = 0; l < kLanes; ++l)

namespace generated {

using namespace common;

using Int64 = long long;

// Indices.

template <typename Positive>
PLIANT_INLINE int signed_quotient(int x, const Positive& divisor) {
  const int sign = x >> 31;
  return quotient(x ^ sign, divisor) ^ sign;
}

template <typename T>
PLIANT_INLINE T floor_divide(T x, T divisor) {
  if (divisor == 0) return 0;
  const T rounded = x / divisor;
  return rounded - (rounded * divisor != x && (x < 0) != (divisor < 0));
}

// The checks that failed in a run, in the host's memory. plan/faults.h says what a site is.
struct Faults {
  Int64 has_bad_index, index_site, index, size;
  Int64 non_finite_site;
};

PLIANT_INLINE Int64 check_index(Int64 index, Int64 size, bool counts, Faults* faults, Int64 site) {
  if (index >= -size && index < size) return index < 0 ? index + size : index;
  if (counts) faults->has_bad_index = 1, faults->index_site = site, faults->index = index, faults->size = size;
  return 0;
}

PLIANT_INLINE bool is_finite(float x) { return fabsf(x) <= 3.4028234664e38f; }
PLIANT_INLINE bool is_finite(double x) { return fabs(x) <= 1.7976931348623157e308; }

// Arithmetic whose meaning C++ does not give.

template <typename T>
PLIANT_INLINE T minimum(T a, T b) {
  return a < b || a != a ? a : b;
}
template <typename T>
PLIANT_INLINE T maximum(T a, T b) {
  return a > b || a != a ? a : b;
}
#if __CUDA_ARCH__ >= 800
PLIANT_INLINE float minimum(float a, float b) {
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
PLIANT_INLINE float maximum(float a, float b) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
#endif

// Unsigned arithmetic wraps around where signed would be undefined.
PLIANT_INLINE unsigned long long wrapping(Int64 x) { return x; }
PLIANT_INLINE Int64 integer_divide(Int64 a, Int64 b) { return b == 0 ? 0 : b == -1 ? Int64(0 - wrapping(a)) : a / b; }
PLIANT_INLINE Int64 integer_remainder(Int64 a, Int64 b) { return b == 0 || b == -1 ? 0 : a % b; }

// The hardware's conversion saturates.
PLIANT_INLINE Int64 to_integer(float x) { return x != x ? 0 : __float2ll_rz(x); }
PLIANT_INLINE Int64 to_integer(double x) { return x != x ? 0 : __double2ll_rz(x); }

template <typename T>
PLIANT_INLINE T sigmoid(T x) {
  return 1 / (1 + exp(-x));
}
template <typename T>
PLIANT_INLINE T gelu(T x) {
  return x / 2 * (1 + erf(x * T(0.70710678118654752)));
}
template <typename T>
PLIANT_INLINE T gelu_tanh(T x) {
  return x / 2 * (1 + tanh(T(0.79788456080286536) * (x + T(0.044715) * x * x * x)));
}

// Approximations, for results that are rounded to 16 bits.

PLIANT_INLINE float quick_reciprocal(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}
PLIANT_INLINE float quick_sqrt(float x) {
  asm("sqrt.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}
// Good to 2^-11 of the result, which is too little where 1 - tanh x matters.
PLIANT_INLINE float coarse_tanh(float x) {
  asm("tanh.approx.f32 %0, %0;" : "+f"(x));
  return x;
}

PLIANT_INLINE float quick_divide(float a, float b) { return a * quick_reciprocal(b); }
PLIANT_INLINE float quick_exp(float x) { return quick_exp2(x * 1.44269504f); }
PLIANT_INLINE float quick_sigmoid(float x) { return quick_reciprocal(1 + quick_exp2(x * -1.44269504f)); }

// With an exact tanh this fit is within 2.6e-5 of GELU. Its polynomial turns back beyond |x| = 7, hence the limit.
PLIANT_INLINE float quick_gelu(float x) {
  const float square = fminf(x * x, 49), half = 0.5f * x;
  return fmaf(half, coarse_tanh(x * fmaf(fmaf(-3.51516788e-4f, square, 0.037005646f), square, 0.797507884f)), half);
}
PLIANT_INLINE float quick_gelu_tanh(float x) {
  const float half = 0.5f * x;
  return fmaf(half, coarse_tanh(x * fmaf(0.0356774081f, x * x, 0.797884561f)), half);
}

}  // namespace generated
