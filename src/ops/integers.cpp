#include "ops/integers.h"

#include <limits>

#include "ops/math.h"

namespace pliant {
namespace {

using namespace math;

Expr top_bit() { return integer_expr(std::numeric_limits<int64_t>::min()); }
Expr has_bits(const Expr& x, int64_t bits) { return cast(x & integer_expr(bits), DType::kBool); }
Expr unsigned_less(const Expr& x, const Expr& y) {
  return is_less(in_signed_order(x, DType::kU64), in_signed_order(y, DType::kU64));
}

/// A logical shift right by one.
Expr halved(const Expr& x) {
  return ((x & integer_expr(-2)) / integer_expr(2)) & integer_expr(std::numeric_limits<int64_t>::max());
}

/// Only the exponent's six lowest bits count.
Expr small_power(Expr base, const Expr& exponent) {
  Expr result = integer_expr(1);
  for (int64_t bit = 1; bit < 64; bit *= 2) {
    result = result * select(has_bits(exponent, bit), base, integer_expr(1));
    base = base * base;
  }
  return result;
}

Expr is_shift(const Expr& count) { return is_within(count, integer_expr(0), integer_expr(63)); }

}  // namespace

Expr in_signed_order(const Expr& x, DType type) { return type == DType::kU64 ? call(Op::kXor, x, top_bit()) : x; }

Expr unsigned_quotient(const Expr& x, const Expr& y) {
  // Half of x fits in an int64. Twice its quotient is the answer, or one short of it.
  const Expr estimate = zero_unless(call(Op::kNot, is_negative(y)), halved(x) / y * integer_expr(2));
  return zero_unless(cast(y, DType::kBool), estimate + as_integer(call(Op::kNot, unsigned_less(x - estimate * y, y))));
}

Expr unsigned_to_real(const Expr& x, DType real) {
  // Keeping the lowest bit makes the half round as the whole would.
  return select(is_negative(x), cast(halved(x) | (x & integer_expr(1)), real) * 2.0, cast(x, real));
}

Expr real_to_unsigned(const Expr& x) {
  return select(is_less(x, number(x, 0x1p63)), as_integer(x), call(Op::kXor, as_integer(x + -0x1p63), top_bit()));
}

Expr integer_power(const Expr& base, const Expr& exponent) {
  const Expr is_unit = is_equal(call(Op::kAbs, base), integer_expr(1));
  return zero_unless(is_unit | is_shift(exponent), small_power(base, exponent));
}

Expr shifted_left(const Expr& x, const Expr& count) {
  return zero_unless(is_shift(count), x * small_power(integer_expr(2), count));
}

Expr shifted_right(const Expr& x, const Expr& count, DType type) {
  // The first step clears the sign, and a signed number is shifted as its complement.
  const Expr fill = type == DType::kU64 ? integer_expr(0) : call(Op::kNeg, as_integer(is_negative(x)));
  const Expr rest = halved(call(Op::kXor, x, fill)) / small_power(integer_expr(2), count - integer_expr(1));
  return select(cast(count, DType::kBool), call(Op::kXor, zero_unless(is_shift(count), rest), fill), x);
}

}  // namespace pliant
