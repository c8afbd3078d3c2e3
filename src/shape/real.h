#pragma once

#include <bit>
#include <cstdint>

#include "shape/dim.h"

// Exporters compute some sizes in floating point. A "real Dim" is a Dim whose value is the bits of a double. Only the
// functions here may be applied to one, and `select`.
namespace pliant {

enum class RealOp : uint8_t {
  kFromInteger,  // integer -> real
  kToInteger,    // real -> integer, towards zero
  kLess,         // these two give 0 or 1
  kEqual,
  kToSingle,  // rounds to fp32, which makes the step before it an exact fp32 operation
  kAdd,
  kSub,
  kMul,
  kDiv,
  kPow,
  kSqrt,
  kFloor,
  kCeil,
  kRoundEven,
};

inline Dim real_constant(double value) { return std::bit_cast<int64_t>(value); }
inline double real_value(int64_t bits) { return std::bit_cast<double>(bits); }

/// Whether `dim` is the result of that step.
inline bool is_real(Dim dim, RealOp op) { return dim.kind() == DimKind::kReal && dim.id() == static_cast<int>(op); }

Dim real(RealOp op, Dim a);
Dim real(RealOp op, Dim a, Dim b);

/// One step on plain values; `b` is ignored by the steps that take one operand.
int64_t apply_real(RealOp op, int64_t a, int64_t b);

}  // namespace pliant
