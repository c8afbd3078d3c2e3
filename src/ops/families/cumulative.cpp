#include "ops/compose.h"
#include "ops/registry.h"
#include "ops/routines.h"
#include "plan/scalar.h"

namespace pliant {
namespace {

/// An axis this short is spelled out, so that it fuses with its neighbours.
constexpr int64_t kLongestUnrolledAxis = 8;

Operator cumulative(Op reduction) {
  return [reduction](OpContext& op) -> Outputs {
    Tracer& tracer = op.tracer;
    const Value& x = op.input(0, 1);
    if (x.type == DType::kBool) fail("it needs numbers, not bool");
    if (op.sizes(1).size() != 1) fail("it needs one axis");
    const size_t axis = normalise_axis(tracer.decide(op.sizes(1)[0]), x.rank());
    const Dim length = x.shape[axis];
    const int64_t skipped = op.integer("exclusive", 0) != 0 ? 1 : 0;
    const auto turn = [&](Dim position) { return op.integer("reverse", 0) != 0 ? length - 1 - position : position; };
    const auto term = [&](Dims i, Dim number) {
      i[axis] = turn(number);
      return x.at(i);
    };
    const Expr nothing = constant_expr(compute_type(x.type), identity_of(reduction, compute_type(x.type)));
    const auto stored = [&](const Expr& total) { return is_float(x.type) ? total : narrow(total, x.type); };

    if (length.is_constant() && (x.elements || length.constant() <= kLongestUnrolledAxis)) {
      return {tracer.map(x.type, x.shape, [&](const Dims& i) {
        Expr total = nothing;
        for (int64_t k = 0; k < length.constant(); ++k) {
          const Expr counts = condition_expr(less_equal(k + skipped, turn(i[axis])));
          total = apply(combiner_of(reduction), {total, select(counts, term(i, k), nothing)});
        }
        return stored(total);
      })};
    }
    const auto others = [&](const Dims& i) { return joined(slice_of(i, 0, axis), slice_of(i, axis + 1, i.size())); };
    const Value rows = tracer.map(compute_type(x.type), joined(others(x.shape), {length}), [&](const Dims& i) {
      return term(joined(joined(slice_of(i, 0, axis), {0}), slice_of(i, axis, i.size() - 1)), i.back());
    });
    const Value totals = scan_rows(tracer, rows, combiner_of(reduction));
    return {tracer.map(x.type, x.shape, [&](const Dims& i) {
      const Dim last = turn(i[axis]) - skipped;
      const Dim has_terms = skipped != 0 ? less_equal(0, last) : 1;
      return stored(select(condition_expr(has_terms), totals.at(joined(others(i), {last}), has_terms), nothing));
    })};
  };
}

}  // namespace

void add_cumulative_operators(Registry& registry) {
  registry["CumProd"] = cumulative(Op::kReduceProduct);
  registry["CumSum"] = cumulative(Op::kReduceSum);
}

}  // namespace pliant
