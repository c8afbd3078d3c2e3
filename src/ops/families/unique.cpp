#include "ops/compose.h"
#include "ops/families/padded.h"
#include "ops/routines.h"

namespace pliant {
namespace {

/// A list of keys, sorted so that equal ones form runs.
struct Runs {
  Runs(Tracer& tracer, const Value& keys) : order(sorted_order(tracer, keys, keys.shape[0], false)) {
    const Value sorted =
        tracer.map(keys.type, keys.shape, [&](const Dims& i) { return element_at(keys, i, 0, order.at(i)); });
    is_first = tracer.map(DType::kBool, keys.shape, [&](const Dims& i) {
      const Expr key = sorted.at(i);
      const Expr before = sorted.at({i[0] - 1}, less(0, i[0]));
      const Expr not_both_nan = apply(Op::kOr, {apply(Op::kEqual, {key, key}), apply(Op::kEqual, {before, before})});
      const Expr differs = apply(Op::kAnd, {apply(Op::kNot, {apply(Op::kEqual, {key, before})}), not_both_nan});
      return apply(Op::kOr, {condition_expr(equal(i[0], 0)), differs});
    });
    const Value totals = scan_rows(tracer, is_first, Op::kAdd);
    const Value numbers = tracer.map(DType::kI64, keys.shape, [&](const Dims& i) { return totals.at(i) + -1; });
    run_of_key = tracer.scatter(numbers, numbers,
                                [&](const Value& out, const Dims& i) { return out.at({0}, {0}, {order.at(i)}); });
  }

  Value order;
  /// Along `order`.
  Value is_first;
  Value run_of_key;
};

/// One key for each row, which orders as the rows do in a dictionary. Each round ranks the columns and joins them in
/// pairs.
Value keys_of_rows(Tracer& tracer, Value rows) {
  const Dim count = rows.shape[0];
  while (tracer.decide(less(1, rows.shape[1]), false)) {
    const Dim width = rows.shape[1];
    const Value ranks = Runs(tracer, reshape(tracer, rows, {count * width})).run_of_key;
    rows = tracer.map(DType::kI64, {count, ceil_div(width, 2)}, [&](const Dims& i) {
      const Dim left = i[0] * width + 2 * i[1];
      return ranks.at({left}) * dim_expr(count * width) + ranks.at({left + 1}, less(2 * i[1] + 1, width));
    });
  }
  return tracer.map(rows.type, {count}, [&](const Dims& i) { return rows.at({i[0], 0}, less(0, rows.shape[1])); });
}

Value keys_of(OpContext& op, const Value& x, size_t axis) {
  if (x.rank() == 1) return x;
  std::vector<size_t> others;
  for (size_t k = 0; k < x.rank(); ++k) {
    if (k != axis) others.push_back(k);
  }
  return keys_of_rows(op.tracer, as_rows(op.tracer, x, others));
}

}  // namespace

Padded padded_unique(OpContext& op) {
  Tracer& tracer = op.tracer;
  const Value x = op.has("axis") ? op.input(0) : reshape(tracer, op.input(0), {product(op.input(0).shape)});
  const size_t axis = op.axis(0, x.rank());
  const Dim length = x.shape[axis];
  const Runs runs(tracer, keys_of(op, x, axis));
  const Selection starts = true_positions(tracer, runs.is_first);
  const auto is_real = [&](Dim place) { return apply(Op::kLess, {dim_expr(place), starts.counts.at({0})}); };
  const auto list = [&](const std::function<Expr(Dim)>& element) {
    return tracer.map(DType::kI64, {length},
                      [&](const Dims& i) { return unless_padding(i[0], starts.counts.at({0}), element(i[0])); });
  };
  const auto pick = [](const Value& from, const Expr& position) { return element_at(from, {0}, 0, position); };

  Value firsts = list([&](Dim run) { return pick(runs.order, starts.positions.at({run})); });
  Value counts = list([&](Dim run) {
    return select(is_real(run + 1), starts.positions.at({run + 1}, less(run + 1, length)), dim_expr(length)) -
           starts.positions.at({run});
  });
  Value inverse = runs.run_of_key;
  if (op.integer("sorted", 1) == 0) {  // in the order in which they first occur
    const Value places = tracer.map(
        DType::kI64, {length}, [&](const Dims& i) { return select(is_real(i[0]), firsts.at(i), dim_expr(length)); });
    const Runs by_place(tracer, places);
    firsts = list([&](Dim k) { return pick(firsts, by_place.order.at({k})); });
    counts = list([&](Dim k) { return pick(counts, by_place.order.at({k})); });
    inverse =
        tracer.map(DType::kI64, {length}, [&](const Dims& i) { return pick(by_place.run_of_key, inverse.at(i)); });
  }
  const Value distinct = tracer.map(x.type, x.shape, [&](const Dims& i) {
    return unless_padding(i[axis], starts.counts.at({0}), element_at(x, i, axis, firsts.at({i[axis]})));
  });
  return {starts.counts, {distinct, firsts, inverse, counts}, {axis, 0, std::nullopt, 0}};
}

}  // namespace pliant
