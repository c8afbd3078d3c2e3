#pragma once

#include <cstdint>
#include <string_view>

#include "pliant/tensor.h"

namespace pliant {

/// The scalar operations that every back end implements. They compute in one of four types: bool, int64, float32 and
/// float64. The operands of an operation all have the same type, but for kSelect's first.
enum class Op : uint8_t {
  // Leaves.
  kConstant,
  kDim,      // int64: a Dim's value, which may depend on the step's indices
  kRealDim,  // a real Dim's value (shape/real.h)
  kLoad,     // 0 where the guard is false, and then memory is not touched
  kResult,   // the value that the step's MatMul, Conv or Attention gives at this point

  // One operand.
  kCast,    // to the result's type; reals to integers truncate and saturate, and anything but 0 is true
  kNarrow,  // what storing as `storage` and loading again would leave
  kNeg,
  kAbs,
  kNot,  // logical on bool, bitwise on int64
  kFloor,
  kCeil,
  kRoundEven,
  kSqrt,
  kExp,
  kLog,
  kSin,
  kCos,
  kAtan,
  kTanh,
  kErf,
  kSigmoid,
  kGelu,         // x/2 * (1 + erf(x / sqrt 2))
  kGeluTanh,     // x/2 * (1 + tanh(sqrt(2/pi) * (x + 0.044715 x^3)))
  kCheckFinite,  // x itself. NaN or an infinity fails the run: see faults.h

  // Two operands.
  kAdd,
  kSub,
  kMul,
  kDiv,        // integers round towards zero, and x / 0 is 0
  kRemainder,  // C's % and fmod; x % 0 is 0 for integers
  kPow,        // reals only
  kMin,        // these two pass NaN on
  kMax,
  kAnd,  // these three are logical on bool, bitwise on int64
  kOr,
  kXor,
  kLess,
  kLessEqual,
  kEqual,
  kCheckIndex,  // (index, size): a negative index counts from the end. One out of range fails the run, and gives 0

  kSelect,  // (condition, then, otherwise)

  // One operand, combined along the whole of the step's last axis. The result is the same all along that axis.
  kReduceSum,
  kReduceProduct,
  kReduceMin,
  kReduceMax,
};

constexpr bool is_reduction(Op op) { return op >= Op::kReduceSum; }
std::string_view name_of(Op op);

/// The type in which elements stored as `storage` are computed.
constexpr DType compute_type(DType storage) {
  if (storage == DType::kBool || storage == DType::kF64) return storage;
  return is_float(storage) ? DType::kF32 : DType::kI64;
}

/// A value of a compute type: `real` for float32 and float64, `integer` for int64 and bool.
struct Scalar {
  double real = 0;
  int64_t integer = 0;
  bool operator==(const Scalar&) const = default;
};

}  // namespace pliant
