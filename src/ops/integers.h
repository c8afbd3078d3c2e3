#pragma once

#include "plan/expr.h"

// Integer arithmetic that a plan's int64 operations do not have, written in terms of those.
namespace pliant {

/// Maps a uint64 to an int64 in the same order, and back. It leaves other types as they are.
Expr in_signed_order(const Expr& x, DType type);
Expr unsigned_quotient(const Expr& x, const Expr& y);
Expr unsigned_to_real(const Expr& x, DType real);
Expr real_to_unsigned(const Expr& x);

/// Wraps around on overflow. A negative exponent gives 0, but for a base of 1 or -1.
Expr integer_power(const Expr& base, const Expr& exponent);
/// A count outside 0 to 63 shifts everything out.
Expr shifted_left(const Expr& x, const Expr& count);
Expr shifted_right(const Expr& x, const Expr& count, DType type);

}  // namespace pliant
