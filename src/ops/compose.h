#pragma once

#include <vector>

#include "ops/tracer.h"

// Building blocks that operators share. They state no conditions: their callers have.
namespace pliant {

Dims slice_of(const Dims& dims, size_t begin, size_t end);
Dims joined(Dims first, const Dims& second);

Value reshape(Tracer& tracer, const Value& x, const Dims& shape);
/// Axis k of the result is axis `order[k]` of `x`.
Value transpose(Tracer& tracer, const Value& x, const std::vector<size_t>& order);
Value swap_last_axes(Tracer& tracer, const Value& x);
Value expand(Tracer& tracer, const Value& x, const Dims& shape);

/// `x` as [the other axes..., the product of `axes`].
Value as_rows(Tracer& tracer, const Value& x, const std::vector<size_t>& axes);
/// Combines `term(element)` along the last axis with the reduction `op`, and drops that axis.
Value reduce_rows(Tracer& tracer, const Value& rows, Op op, const std::function<Expr(const Expr&)>& term = nullptr);

/// [batch..., M, K] by [batch..., K, N] with equal batch axes, or by one matrix [K, N].
Value matmul(Tracer& tracer, const Value& a, const Value& b);

}  // namespace pliant
