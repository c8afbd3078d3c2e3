// Vector types and helpers. Highway includes this once for each target, so it has a toggle in place of #pragma once.
#if defined(PLIANT_CPU_VECTOR_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef PLIANT_CPU_VECTOR_INL_H
#undef PLIANT_CPU_VECTOR_INL_H
#else
#define PLIANT_CPU_VECTOR_INL_H
#endif

#include <hwy/highway.h>

#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>

#ifndef PLIANT_UNROLL
#define PLIANT_UNROLL _Pragma("GCC unroll 16")
#endif

HWY_BEFORE_NAMESPACE();
namespace pliant::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using FloatTag = hn::ScalableTag<float>;
using IntTag = hn::RebindToSigned<FloatTag>;
using Vector = hn::Vec<FloatTag>;
constexpr FloatTag kFloats;
constexpr IntTag kInts;
constexpr int64_t kLanes = hn::MaxLanes(kFloats);

HWY_INLINE Vector splat(float value) { return hn::Set(kFloats, value); }
HWY_INLINE Vector zeros() { return hn::Zero(kFloats); }
HWY_INLINE Vector load(const float* from) { return hn::LoadU(kFloats, from); }
HWY_INLINE void store(Vector value, float* to) { hn::StoreU(value, kFloats, to); }

/// These two touch only the first `count` elements, which is at most kLanes. The other lanes load as 0.
HWY_INLINE Vector load_first(const float* from, int64_t count) {
#if HWY_MEM_OPS_MIGHT_FAULT
  if (count == kLanes) return load(from);
  const auto* bytes = reinterpret_cast<const char*>(from);  // a mapped weight may be unaligned
  float lanes[kLanes] = {};
  for (int64_t k = 0; k < kLanes; ++k) {
    if (k < count) std::memcpy(&lanes[k], bytes + k * sizeof(float), sizeof(float));
  }
  return load(lanes);
#else
  return hn::MaskedLoad(hn::FirstN(kFloats, static_cast<size_t>(count)), kFloats, from);
#endif
}

HWY_INLINE void store_first(Vector value, float* to, int64_t count) {
#if HWY_MEM_OPS_MIGHT_FAULT
  if (count == kLanes) return store(value, to);
  float lanes[kLanes];
  store(value, lanes);
  for (int64_t k = 0; k < kLanes; ++k) {
    if (k < count) to[k] = lanes[k];
  }
#else
  hn::BlendedStore(value, hn::FirstN(kFloats, static_cast<size_t>(count)), kFloats, to);
#endif
}

/// Asks for a line in the second-level cache. Any address will do.
HWY_INLINE void prefetch(const void* address) { __builtin_prefetch(address, 0, 2); }

/// Calls action(std::integral_constant<int, count>), for a count from 1 to kLargest.
template <int kLargest, typename Action>
HWY_INLINE void with_constant(int64_t count, const Action& action) {
  if constexpr (kLargest > 1) {
    if (count < kLargest) return with_constant<kLargest - 1>(count, action);
  }
  action(std::integral_constant<int, kLargest>());
}

/// Horner's rule, with the highest power first.
template <typename... Rest>
HWY_INLINE Vector polynomial(Vector x, float first, Rest... rest) {
  Vector result = splat(first);
  ((result = hn::MulAdd(result, x, splat(rest))), ...);
  return result;
}

// The polynomials below are minimax fits over the ranges given.

/// 2^x for |x| <= 0.5, within 1e-7.
HWY_INLINE Vector exp2_fraction(Vector x) {
  return polynomial(x, 0.00132647494F, 0.00967152044F, 0.0555073358F, 0.240222424F, 0.693147004F, 1.0F);
}

/// Adding this rounds a small real to an integer, and leaves the integer plus the exponent's bias in the low bits.
constexpr float kRounder = 12582912.0F + 127.0F;
constexpr float kLog2E = 1.44269504F;

HWY_INLINE Vector power_of_two(Vector rounded) {
  return hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::BitCast(kInts, rounded)));
}

/// 2^(x * factor), where that is a normal number.
HWY_INLINE Vector exp2_normal(Vector x, float factor) {
  const Vector rounded = hn::MulAdd(x, splat(factor), splat(kRounder));
  const Vector fraction = hn::MulAdd(x, splat(factor), splat(kRounder) - rounded);
  return exp2_fraction(fraction) * power_of_two(rounded);
}

/// e^x for x up to 80. It is 0 below e^-64, so that what it multiplies stays clear of slow subnormal numbers.
HWY_INLINE Vector exp_flushed(Vector x) { return hn::IfThenZeroElse(x < splat(-64.0F), exp2_normal(x, kLog2E)); }

/// These two keep a NaN in `x`.
HWY_INLINE Vector at_most(Vector x, float limit) { return hn::IfThenElse(x > splat(limit), splat(limit), x); }
HWY_INLINE Vector at_least(Vector x, float limit) { return hn::IfThenElse(x < splat(limit), splat(limit), x); }

/// e^x over the whole range, with overflow and subnormal results.
HWY_INLINE Vector exp(Vector x) {
  x = at_most(at_least(x, -105.0F), 89.0F);
  const Vector whole = hn::MulAdd(x, splat(kLog2E), splat(kRounder)) - splat(kRounder);
  // ln 2 in two parts, of which the first multiplies exactly.
  const Vector rest = hn::NegMulAdd(whole, splat(-2.12194440e-4F), hn::NegMulAdd(whole, splat(0.693359375F), x));
  const Vector first_half = hn::MulAdd(whole, splat(0.5F), splat(kRounder));
  const Vector second_half = whole - (first_half - splat(kRounder)) + splat(kRounder);
  return exp2_fraction(rest * splat(kLog2E)) * power_of_two(first_half) * power_of_two(second_half);
}

/// x / (1 + 2^power). A NaN in `power` may be lost. At 128 the power of two is infinite, and the result is 0.
HWY_INLINE Vector over_one_plus_exp2(Vector x, Vector power) {
  power = hn::Min(hn::Max(power, splat(-100.0F)), splat(128.0F));
  const Vector rounded = power + splat(kRounder);
  return x / hn::MulAdd(exp2_fraction(power - (rounded - splat(kRounder))), power_of_two(rounded), splat(1.0F));
}

HWY_INLINE Vector sigmoid(Vector x) {
  return over_one_plus_exp2(hn::IfThenElse(hn::IsNaN(x), x, splat(1.0F)), x * splat(-kLog2E));
}
HWY_INLINE Vector silu(Vector x) { return over_one_plus_exp2(x, x * splat(-kLog2E)); }

HWY_INLINE Vector tanh(Vector x) {
  const Vector size = at_most(hn::Abs(x), 10.0F);
  const Vector small =
      size * polynomial(size * size, -0.00571696553F, 0.0206505209F, -0.0537434779F, 0.133314908F, -0.333332837F, 1.0F);
  const Vector large = splat(1.0F) - splat(2.0F) / (exp2_normal(size, 2 * kLog2E) + splat(1.0F));
  return hn::CopySignToAbs(hn::IfThenElse(size < splat(0.625F), small, large), x);
}

HWY_INLINE Vector erf(Vector x) {
  const Vector size = at_most(hn::Abs(x), 4.0F);
  const Vector small = size * polynomial(size * size, -0.000676104799F, 0.00511597563F, -0.0268354323F, 0.112833932F,
                                         -0.3761262F, 1.12837911F);
  const Vector log2_erfc = polynomial(size, 0.000260889414F, -0.00423560152F, 0.0316530727F, -0.149443924F,
                                      -0.919482708F, -1.6269275F, -0.000241056099F);
  const Vector large = splat(1.0F) - exp2_normal(log2_erfc, 1.0F);
  return hn::CopySignToAbs(hn::IfThenElse(size < splat(0.75F), small, large), x);
}

/// max(x, 0) - |x| Q(|x|), where Q is the normal distribution's tail, fitted up to 6. Within 4e-7.
HWY_INLINE Vector gelu(Vector x) {
  const Vector size = hn::Abs(x);
  const Vector log2_tail = polynomial(size, 2.85149636e-05F, -0.000722849043F, 0.00791134313F, -0.0531311557F,
                                      -0.458986938F, -1.15113294F, -0.999999464F);
  const Vector dip = hn::IfThenElseZero(size < splat(6.0F), size * exp2_normal(log2_tail, 1.0F));
  return hn::IfThenZeroElse(x < zeros(), x) - dip;
}

/// (1 + tanh y) / 2 is sigmoid(2y).
HWY_INLINE Vector gelu_tanh(Vector x) {
  constexpr float kSlope = -1.59576912F * kLog2E;
  return over_one_plus_exp2(x, x * hn::MulAdd(x * x, splat(kSlope * 0.044715F), splat(kSlope)));
}

/// These two pass NaN on.
HWY_INLINE Vector least(Vector a, Vector b) { return hn::IfThenElse(hn::Or(a < b, hn::IsNaN(a)), a, b); }
HWY_INLINE Vector greatest(Vector a, Vector b) { return hn::IfThenElse(hn::Or(a > b, hn::IsNaN(a)), a, b); }

}  // namespace pliant::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
