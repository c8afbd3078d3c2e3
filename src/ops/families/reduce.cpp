#include <algorithm>
#include <cmath>
#include <numeric>

#include "ops/compose.h"
#include "ops/families/quantise.h"
#include "ops/integers.h"
#include "ops/invoke.h"
#include "ops/math.h"
#include "ops/registry.h"

namespace pliant {
namespace {

using Term = std::function<Expr(const Expr&)>;
/// Gives the result from the combined terms and their count.
using Finish = std::function<Expr(const Expr&, Dim)>;

Dims reduced_shape(const OpContext& op, const Value& x, const std::vector<size_t>& axes) {
  Dims shape;
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    const bool reduced = std::count(axes.begin(), axes.end(), axis) > 0;
    if (!reduced || op.integer("keepdims", 1) != 0) shape.push_back(reduced ? 1 : x.shape[axis]);
  }
  return shape;
}

std::vector<size_t> axes_from(size_t first, size_t rank) {
  std::vector<size_t> axes(rank - first);
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

std::vector<size_t> named_axes(const OpContext& op) {
  const size_t rank = op.input(0).rank();
  if (op.node.op.starts_with("Global")) return axes_from(2, op.input(0, 2).rank());
  std::vector<size_t> axes = op.axes(1, rank).value_or(std::vector<size_t>{});
  return axes.empty() && op.integer("noop_with_empty_axes", 0) == 0 ? axes_from(0, rank) : axes;
}

Operator reduction(Op scalar, Term term = nullptr, Finish finish = nullptr) {
  return [scalar, term = std::move(term), finish = std::move(finish)](OpContext& op) -> Outputs {
    const Value& x = op.input(0);
    const std::vector<size_t> axes = named_axes(op);
    for (const size_t axis : axes) {
      if (!op.node.op.starts_with("Global") || op.tracer.is_positive(x.shape[axis])) continue;
      op.tracer.require_at_least(x.size(axis), {1}, fmt::format("pools axis {}, which cannot be empty", axis));
    }
    const Value rows = as_rows(op.tracer, x, axes);
    const Value combined = reduce_rows(op.tracer, rows, scalar, term);
    const Value result = !finish ? combined : op.tracer.map(x.type, combined.shape, [&](const Dims& i) {
      return finish(combined.at(i), rows.shape.back());
    });
    return {reshape(op.tracer, result, reduced_shape(op, x, axes))};
  };
}

/// The least or the greatest element. Of none, it is the type's own greatest or least.
Operator extreme_element(Op scalar) {
  return [scalar](OpContext& op) {
    const DType type = op.input(0).type;
    if (type == DType::kU64) {
      return reduction(
          scalar, [&](const Expr& x) { return in_signed_order(x, type); },
          [&](const Expr& x, Dim) { return in_signed_order(x, type); })(op);
    }
    if (compute_type(type) != DType::kI64 || type == DType::kI64) return reduction(scalar)(op);
    const double end = scalar == Op::kReduceMin ? HUGE_VAL : -HUGE_VAL;
    const Expr of_none = quantised(real_expr(end, DType::kF64), integer_expr(0), type);
    return reduction(scalar, nullptr,
                     [&](const Expr& x, Dim count) { return select(condition_expr(equal(count, 0)), of_none, x); })(op);
  };
}

Outputs global_lp_pool(OpContext& op) {
  expect_real(op.input(0));
  const auto p = static_cast<double>(positive_attribute(op, "p", 2));
  return reduction(
      Op::kReduceSum, [&](const Expr& x) { return math::magnitude_power(x, p); },
      [&](const Expr& sum, Dim) { return math::magnitude_power(sum, 1 / p); })(op);
}

Expr square(const Expr& x) { return x * x; }
Expr average(const Expr& sum, Dim count) { return sum / cast(dim_expr(count), sum->type); }

/// A real function of a sum that may be an integer.
Finish through(Op scalar) {
  return [scalar](const Expr& sum, Dim) {
    return cast(apply(scalar, {is_float(sum->type) ? sum : cast(sum, DType::kF64)}), sum->type);
  };
}

Outputs log_sum_exp(OpContext& op) {
  const Value& x = op.input(0);
  expect_real(x);
  const std::vector<size_t> axes = named_axes(op);
  const Value rows = as_rows(op.tracer, x, axes);
  const Value result = op.tracer.map_rows(x.type, rows.shape, rows.rank() - 1, false, [&](const Dims& i) {
    const Expr largest = apply(Op::kReduceMax, {rows.at(i)});
    const Expr zero = constant_like(largest, 0);
    const Expr shift = select(apply(Op::kEqual, {largest * zero, zero}), largest, zero);  // unless it is infinite
    return shift + apply(Op::kLog, {apply(Op::kReduceSum, {apply(Op::kExp, {rows.at(i) - shift})})});
  });
  return {reshape(op.tracer, result, reduced_shape(op, x, axes))};
}

Operator position_of(Op extreme) {
  return [extreme](OpContext& op) -> Outputs {
    const Value& x = op.input(0);
    const size_t axis = op.axis(0, x.rank());
    op.tracer.require_at_least(x.size(axis), {1}, fmt::format("searches axis {}, which cannot be empty", axis));
    const bool last = op.integer("select_last_index", 0) != 0;
    const Value result = op.tracer.map_rows(DType::kI64, x.shape, axis, false, [&](const Dims& i) {
      const Expr element = in_signed_order(x.at(i), x.type);
      const Expr is_nan = apply(Op::kNot, {apply(Op::kEqual, {element, element})});
      const Expr found = apply(Op::kOr, {apply(Op::kEqual, {element, apply(extreme, {element})}), is_nan});
      return apply(last ? Op::kReduceMax : Op::kReduceMin,
                   {select(found, dim_expr(i[axis]), dim_expr(last ? 0 : x.shape[axis] - 1))});
    });
    return {reshape(op.tracer, result, reduced_shape(op, x, {axis}))};
  };
}

/// Changes each row along the node's axis. `change` gets an element, its place in the row, and the row's length.
Operator row_function(std::function<Expr(const Expr&, Dim, Dim)> change) {
  return [change = std::move(change)](OpContext& op) -> Outputs {
    const Value& x = op.input(0);
    expect_real(x);
    // Before opset 13, a row is all the axes from `axis` on.
    const size_t axis = op.axis(op.opset < 13 ? 1 : -1, x.rank());
    const Value rows = op.opset < 13 ? as_rows(op.tracer, x, axes_from(axis, x.rank())) : x;
    const Value result = op.tracer.map_rows(
        x.type, rows.shape, axis, true, [&](const Dims& i) { return change(rows.at(i), i[axis], rows.shape[axis]); });
    return {reshape(op.tracer, result, x.shape)};
  };
}

Operator softmax(bool logarithm) {
  return row_function([logarithm](const Expr& x, Dim, Dim) {
    const Expr shifted = x - apply(Op::kReduceMax, {x});
    const Expr weight = apply(Op::kExp, {shifted});
    const Expr total = apply(Op::kReduceSum, {weight});
    return logarithm ? shifted - apply(Op::kLog, {total}) : weight / total;
  });
}

Expr is_first_largest(const Expr& x, Dim place, Dim length) {
  const Expr is_largest = math::is_equal(x, apply(Op::kReduceMax, {x}));
  const Expr first = apply(Op::kReduceMin, {select(is_largest, dim_expr(place), dim_expr(length))});
  return cast(math::is_equal(first, dim_expr(place)), x->type);
}

}  // namespace

void add_reduce_operators(Registry& registry) {
  registry["ReduceSum"] = reduction(Op::kReduceSum);
  registry["ReduceProd"] = reduction(Op::kReduceProduct);
  registry["ReduceMin"] = extreme_element(Op::kReduceMin);
  registry["ReduceMax"] = registry["GlobalMaxPool"] = extreme_element(Op::kReduceMax);
  registry["GlobalLpPool"] = global_lp_pool;
  registry["ReduceMean"] = registry["GlobalAveragePool"] = reduction(Op::kReduceSum, nullptr, average);
  registry["ReduceSumSquare"] = reduction(Op::kReduceSum, square);
  registry["ReduceL1"] = reduction(Op::kReduceSum, [](const Expr& x) { return apply(Op::kAbs, {x}); });
  registry["ReduceL2"] = reduction(Op::kReduceSum, square, through(Op::kSqrt));
  registry["ReduceLogSum"] = reduction(Op::kReduceSum, nullptr, through(Op::kLog));
  registry["ReduceLogSumExp"] = log_sum_exp;
  registry["ArgMax"] = position_of(Op::kReduceMax);
  registry["ArgMin"] = position_of(Op::kReduceMin);
  registry["Hardmax"] = row_function(is_first_largest);
  registry["Softmax"] = softmax(false);
  registry["LogSoftmax"] = softmax(true);
}

}  // namespace pliant
