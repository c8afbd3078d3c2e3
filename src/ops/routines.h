#pragma once

#include <optional>

#include "ops/tracer.h"
#include "plan/algorithm.h"

// Building blocks over the algorithms of plan/algorithm.h, for tensors of any type. They state no conditions.
namespace pliant {

/// Positions along a last axis, which end in zeros, and how many there are in each row.
struct Selection {
  Value positions;
  Value counts;
};

/// The first `count` positions of each row, in the order of its keys. Equal keys keep their order.
Value sorted_order(Tracer& tracer, const Value& keys, Dim count, bool descending);
/// Likewise among the keys that `wanted` marks. The counts are of those, and may exceed `count`.
Selection sorted_order(Tracer& tracer, const Value& keys, const Value& wanted, Dim count, bool descending);

/// Running totals along the last axis, by kAdd or kMul, in the compute type of `x`.
Value scan_rows(Tracer& tracer, const Value& x, Op combine);
/// Where a list of flags is true.
Selection true_positions(Tracer& tracer, const Value& flags);

/// `base` [R, W] after each row of `updates` [U, W] in turn has replaced, or been combined with, the row that
/// `positions` [U] names. The positions must be in range: see Op::kCheckIndex.
Value scatter_rows(Tracer& tracer, const Value& base, const Value& positions, const Value& updates,
                   std::optional<Op> combine);

template <typename Kind>
std::vector<Value> run_routine(Tracer& tracer, Kind kind, const std::vector<Value>& operands,
                               const std::vector<std::pair<DType, Dims>>& results) {
  return tracer.routine(std::make_shared<Algorithm>(Algorithm{std::move(kind)}), operands, results);
}

/// `x` in another type. Integers wrap around where it is narrower.
Value converted(Tracer& tracer, const Value& x, DType type);
/// An element of a tensor, loaded only where `guard` holds.
Expr only_if(Dim guard, const Expr& element);
/// The element of `x` at `indices`, but at `position` on `axis`. It is 0 if that axis is empty.
Expr element_at(const Value& x, Dims indices, size_t axis, const Expr& position);
/// `value` in the first `count` places of a padded list, and `padding` after them.
Expr unless_padding(Dim place, const Expr& count, const Expr& value, double padding = 0);

}  // namespace pliant
