#pragma once

#include "ops/op_context.h"

// Between reals and the small integers that stand for them.
namespace pliant {

/// `steps` rounded to even, moved by `zero_point` and held to the range of `type`.
Expr quantised(const Expr& steps, const Expr& zero_point, DType type);

}  // namespace pliant
