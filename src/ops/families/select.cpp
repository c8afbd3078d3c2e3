#include "ops/compose.h"
#include "ops/registry.h"

// Operators that pick elements by their values.
namespace pliant {
namespace {

Outputs non_zero(OpContext& op) {
  const Value& x = op.input(0);
  const Dim count = op.tracer.run_time_size(product(x.shape));
  return {op.tracer.unknown(DType::kI64, {static_cast<int64_t>(std::max<size_t>(x.rank(), 1)), count})};
}

Outputs non_max_suppression(OpContext& op) {
  const Value& boxes = op.input(0);
  const Value& scores = op.input(1);
  if (boxes.rank() != 3 || scores.rank() != 3) {
    fail("its boxes and scores have {} and {} axes, not 3", boxes.rank(), scores.rank());
  }
  op.tracer.require_equal(boxes.size(2), {4}, "needs four numbers for each box");
  op.tracer.require_equal(boxes.size(0), scores.size(0), "needs boxes and scores with equal batch sizes");
  Dim most = op.tracer.require_equal(boxes.size(1), scores.size(2), "needs as many scores as boxes");
  const std::optional<Dims> limit = op.has_input(2) ? op.input(2).elements : Dims{0};
  if (op.has_input(2) && is_float(op.input(2).type)) fail("its limit on boxes must be an integer");
  if (limit && limit->size() == 1) most = min(most, max(limit->front(), 0));
  return {op.tracer.unknown(DType::kI64, {op.tracer.run_time_size(scores.shape[0] * scores.shape[1] * most), 3})};
}

/// Whether the element `a`, at position `i`, is listed before `b`, at `j`. NaN counts as the largest.
Expr precedes(const Expr& a, Dim i, const Expr& b, Dim j, bool largest_first) {
  const auto is_less = [](const Expr& x, const Expr& y) {
    const Expr only_y_is_nan =
        apply(Op::kAnd, {apply(Op::kEqual, {x, x}), apply(Op::kNot, {apply(Op::kEqual, {y, y})})});
    return apply(Op::kOr, {apply(Op::kLess, {x, y}), only_y_is_nan});
  };
  const Expr wins = largest_first ? is_less(b, a) : is_less(a, b);
  const Expr loses = largest_first ? is_less(a, b) : is_less(b, a);
  return select(condition_expr(less(i, j)), apply(Op::kNot, {loses}), wins);
}

/// Each element finds its place by counting those before it, so the cost is quadratic in the axis.
Outputs take_top(OpContext& op, size_t axis, const Dims& shape) {
  Tracer& tracer = op.tracer;
  const Value& x = op.input(0);
  const bool largest_first = op.integer("largest", 1) != 0;
  // Sums `term(position in the result, position in x)` along x's axis.
  const auto sum_along = [&](const Dims& result, const std::function<Expr(const Dims&, const Dims&)>& term) {
    const Value sums =
        tracer.map_rows(DType::kI64, joined(result, {x.shape[axis]}), x.rank(), false, [&](const Dims& i) {
          const Dims own = slice_of(i, 0, x.rank());
          Dims other = own;
          other[axis] = i.back();
          return apply(Op::kReduceSum, {term(own, other)});
        });
    return reshape(tracer, sums, result);
  };
  const Value places = sum_along(x.shape, [&](const Dims& own, const Dims& other) {
    return cast(precedes(x.at(other), other[axis], x.at(own), own[axis], largest_first), DType::kI64);
  });
  const Value indices = sum_along(shape, [&](const Dims& own, const Dims& other) {
    return select(apply(Op::kEqual, {places.at(other), dim_expr(own[axis])}), dim_expr(other[axis]), integer_expr(0));
  });
  const Value values = tracer.map(x.type, shape, [&](Dims i) {
    const Expr index = indices.at(i);
    i[axis] = 0;
    return x.at(i, {axis}, {index});
  });
  return {values, indices};
}

Outputs top_k(OpContext& op) {
  const Value& x = op.input(0);
  const size_t axis = op.axis(-1, x.rank());
  Dims shape = x.shape;
  if (op.has_input(1) && !op.input(1).elements) {
    shape[axis] = op.tracer.run_time_size(x.shape[axis]);
    return {op.tracer.unknown(x.type, shape), op.tracer.unknown(DType::kI64, shape)};
  }
  if (op.has_input(1) && op.sizes(1).size() != 1) fail("it needs one k, not {}", op.sizes(1).size());
  const Operand k = op.has_input(1) ? op.input(1).operand(op.sizes(1)[0]) : Operand{op.attribute<int64_t>("k")};
  op.tracer.require_at_least(k, {0}, "takes a count of elements that cannot be negative");
  op.tracer.require_at_least(x.size(axis), k,
                             fmt::format("takes the top k of axis {}, which must have that many", axis));
  shape[axis] = k.size;
  return take_top(op, axis, shape);
}

}  // namespace

void add_select_operators(Registry& registry) {
  registry["NonZero"] = non_zero;
  registry["NonMaxSuppression"] = non_max_suppression;
  registry["TopK"] = top_k;
}

}  // namespace pliant
