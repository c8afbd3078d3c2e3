#pragma once

#include "plan/expr.h"

// Shorthand for the scalar expressions that operators write.
namespace pliant::math {

inline Expr number(const Expr& like, double value) { return constant_like(like, value); }
inline Expr call(Op op, const Expr& x) { return apply(op, {x}); }
inline Expr call(Op op, const Expr& x, const Expr& y) { return apply(op, {x, y}); }
inline Expr as_real(Dim value, DType type = DType::kF32) { return cast(dim_expr(value), type); }
inline Expr as_integer(const Expr& x) { return cast(x, DType::kI64); }

inline Expr is_less(const Expr& x, const Expr& y) { return call(Op::kLess, x, y); }
inline Expr is_at_most(const Expr& x, const Expr& y) { return call(Op::kLessEqual, x, y); }
inline Expr is_equal(const Expr& x, const Expr& y) { return call(Op::kEqual, x, y); }
inline Expr is_negative(const Expr& x) { return is_less(x, number(x, 0)); }
inline Expr is_nan(const Expr& x) { return call(Op::kNot, is_equal(x, x)); }
inline Expr operator&(const Expr& x, const Expr& y) { return call(Op::kAnd, x, y); }
inline Expr operator|(const Expr& x, const Expr& y) { return call(Op::kOr, x, y); }
inline Expr is_within(const Expr& x, const Expr& low, const Expr& high) {
  return is_at_most(low, x) & is_at_most(x, high);
}
inline Expr zero_unless(const Expr& condition, const Expr& x) { return select(condition, x, number(x, 0)); }

inline Expr smaller(const Expr& x, const Expr& y) { return call(Op::kMin, x, y); }
inline Expr larger(const Expr& x, const Expr& y) { return call(Op::kMax, x, y); }
inline Expr clamp(const Expr& x, double low, double high) {
  return smaller(larger(x, number(x, low)), number(x, high));
}
/// |x| to the power `p`.
inline Expr magnitude_power(const Expr& x, double p) {
  if (p == 2) return x * x;
  const Expr magnitude = call(Op::kAbs, x);
  return p == 1 ? magnitude : p == 0.5 ? call(Op::kSqrt, magnitude) : call(Op::kPow, magnitude, number(x, p));
}
/// The position on an axis of `size` that is nearest to `index`.
inline Expr clamp_index(const Expr& index, const Expr& size) {
  return smaller(larger(index, integer_expr(0)), size - integer_expr(1));
}
/// An index that comes from data: it may count from the end, and fails the run if it is out of range.
inline Expr checked_index(const Expr& index, Dim size) { return call(Op::kCheckIndex, index, dim_expr(size)); }
/// The same for one that cannot count from the end. fail_on_index knows the size 0 that a negative one is held to.
inline Expr checked_position(const Expr& index, Dim size) {
  return call(Op::kCheckIndex, index, select(is_negative(index), integer_expr(0), dim_expr(size)));
}

}  // namespace pliant::math
