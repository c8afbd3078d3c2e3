#include "ops/routines.h"

#include "ops/compose.h"

namespace pliant {
namespace {

DType number_type(DType type) { return type == DType::kBool ? DType::kI64 : compute_type(type); }

Value as_numbers(Tracer& tracer, const Value& x) { return converted(tracer, x, number_type(x.type)); }

Value as_keys(Tracer& tracer, const Value& x) {
  if (x.type != DType::kU64) return as_numbers(tracer, x);
  return tracer.map(DType::kI64, x.shape, [&](const Dims& i) {
    return apply(Op::kXor, {x.at(i), integer_expr(std::numeric_limits<int64_t>::min())});
  });
}

Dims rows_of(const Value& x) { return slice_of(x.shape, 0, x.rank() - 1); }

}  // namespace

Value sorted_order(Tracer& tracer, const Value& keys, Dim count, bool descending) {
  return run_routine(tracer, Sort{descending}, {as_keys(tracer, keys)},
                     {{DType::kI64, joined(rows_of(keys), {count})}})[0];
}

Selection sorted_order(Tracer& tracer, const Value& keys, const Value& wanted, Dim count, bool descending) {
  const std::vector<Value> results =
      run_routine(tracer, Sort{descending}, {as_keys(tracer, keys), wanted},
                  {{DType::kI64, joined(rows_of(keys), {count})}, {DType::kI64, rows_of(keys)}});
  return {results[0], results[1]};
}

Value scan_rows(Tracer& tracer, const Value& x, Op combine) {
  return run_routine(tracer, Scan{combine}, {as_numbers(tracer, x)}, {{number_type(x.type), x.shape}})[0];
}

Selection true_positions(Tracer& tracer, const Value& flags) {
  const Dim length = flags.shape[0];
  const Value totals = scan_rows(tracer, flags, Op::kAdd);
  const Value count =
      tracer.map(DType::kI64, {1}, [&](const Dims&) { return totals.at({length - 1}, less(0, length)); });
  const Value zeros = tracer.map(DType::kI64, {length}, [](const Dims&) { return integer_expr(0); });
  if (length == 0) return {zeros, count};
  const Value positions = tracer.map(
      DType::kI64, {length}, [&](const Dims& i) { return select(flags.at(i), dim_expr(i[0]), integer_expr(0)); });
  // The false ones follow the true, so that no two share a place.
  const Value packed = tracer.scatter(zeros, positions, [&](const Value& out, const Dims& i) {
    const Expr place = select(flags.at(i), totals.at(i) + -1, count.at({0}) + dim_expr(i[0]) - totals.at(i));
    return out.at({0}, {0}, {place});
  });
  return {packed, count};
}

Value scatter_rows(Tracer& tracer, const Value& base, const Value& positions, const Value& updates,
                   std::optional<Op> combine) {
  const std::vector operands{as_numbers(tracer, base), as_numbers(tracer, positions), as_numbers(tracer, updates)};
  return converted(tracer, run_routine(tracer, Scatter{combine}, operands, {{operands[0].type, base.shape}})[0],
                   base.type);
}

Value converted(Tracer& tracer, const Value& x, DType type) {
  if (x.type == type) return x;
  return tracer.map(type, x.shape, [&](const Dims& i) {
    const Expr element = cast(x.at(i), compute_type(type));
    return is_float(type) ? element : narrow(element, type);
  });
}

Expr only_if(Dim guard, const Expr& element) {
  if (element->op != Op::kLoad) return element;
  ExprNode load = *element;
  load.dim = both(load.dim, guard);
  return rebuild(std::move(load));
}

Expr element_at(const Value& x, Dims indices, size_t axis, const Expr& position) {
  indices[axis] = 0;
  return only_if(less(0, x.shape[axis]), x.at(indices, {axis}, {position}));
}

Expr unless_padding(Dim place, const Expr& count, const Expr& value, double padding) {
  return select(apply(Op::kLess, {dim_expr(place), count}), value, constant_like(value, padding));
}

}  // namespace pliant
