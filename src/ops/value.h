#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ops/trace.h"
#include "plan/expr.h"

namespace pliant {

/// An optional value that is present is just that value.
enum class ValueKind : uint8_t {
  kTensor,
  kSequence,
  kAbsent,     // an empty optional value
  kUndecided,  // only a run can tell what it is; never in a lowering trace
};

/// A value while a graph is traced. Only control flow and the operators on sequences see any but a tensor.
struct Value : TracedValue {
  BufferId buffer = -1;
  /// Its name in the graph; empty for one that an operator made along the way.
  std::string name;
  ValueKind kind = ValueKind::kTensor;
  /// A sequence's tensors.
  std::shared_ptr<const std::vector<Value>> items;
  /// Whether its shape rests on a guess at what a run will tell.
  bool is_guessed = false;

  size_t rank() const { return shape.size(); }
  /// The element at `indices`, or 0 where `guard` is false.
  Expr at(const Dims& indices, Dim guard = 1) const;
  /// The element at `indices`, with `offsets[k]` added along `axes[k]`.
  Expr at(const Dims& indices, std::vector<size_t> axes, std::vector<Expr> offsets) const;
  /// The element that broadcasting to `to` puts at `indices`.
  Expr broadcast_at(const Dims& indices, const Dims& to) const;

  /// An axis or an element, for a condition to speak of.
  Operand size(size_t axis) const { return {shape[axis], name, static_cast<int>(axis)}; }
  Operand operand(Dim dim) const { return {dim, name, -1}; }
};

/// Tensors with more elements than this are not tracked element by element. It is enough for the pads of any rank.
constexpr int64_t kMostTrackedElements = 2 * kLargestRank;

/// The Dim that an expression of sizes and constants comes to: a real Dim if its type is real.
std::optional<Dim> to_element(const Expr& expr);
Expr element_expr(Dim element, DType type);

}  // namespace pliant
