#include "ops/compose.h"
#include "ops/families/padded.h"
#include "ops/routines.h"
#include "shape/index_map.h"

// Operators that pick elements by their values.
namespace pliant {
namespace {

Outputs take_top(OpContext& op, size_t axis, const Dims& shape) {
  Tracer& tracer = op.tracer;
  const Value& x = op.input(0);
  const Value order = sorted_order(tracer, as_rows(tracer, x, {axis}), shape[axis], op.integer("largest", 1) != 0);
  const auto position = [&](const Dims& i) {
    return order.at(joined(joined(slice_of(i, 0, axis), slice_of(i, axis + 1, i.size())), {i[axis]}));
  };
  return {tracer.map(x.type, shape, [&](const Dims& i) { return element_at(x, i, axis, position(i)); }),
          tracer.map(DType::kI64, shape, position)};
}

Outputs top_k(OpContext& op) {
  const Value& x = op.input(0);
  const size_t axis = op.axis(-1, x.rank());
  Dims shape = x.shape;
  if (op.has_input(1) && !op.input(1).elements && !op.tracer.lowers()) {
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

/// The shape rule of an operator whose padded form is what runs.
Outputs cut_to_count(Tracer& tracer, Padded padded) {
  const Dim count = tracer.run_time_size(padded.outputs[0].shape[padded.cut_axes[0].value()]);
  for (size_t k = 0; k < padded.outputs.size(); ++k) {
    Dims shape = padded.outputs[k].shape;
    if (padded.cut_axes[k]) shape[*padded.cut_axes[k]] = count;
    padded.outputs[k] = tracer.unknown(padded.outputs[k].type, shape);
  }
  return std::move(padded.outputs);
}

void add_padded(Registry& registry, const std::string& name, Padded (*padded)(OpContext&)) {
  registry[name] = [padded](OpContext& op) { return cut_to_count(op.tracer, padded(op)); };
  registry["pliant::Padded" + name] = [padded](OpContext& op) {
    Padded result = padded(op);
    result.outputs.insert(result.outputs.begin(), result.count);
    return result.outputs;
  };
}

}  // namespace

Padded padded_non_zero(OpContext& op) {
  Tracer& tracer = op.tracer;
  const Value x = op.input(0).rank() == 0 ? reshape(tracer, op.input(0), {1}) : op.input(0);
  const Dim length = product(x.shape);
  const Selection found = true_positions(tracer, reshape(tracer, converted(tracer, x, DType::kBool), {length}));
  const Dims strides = dense_strides(x.shape);
  const Value indices = tracer.map(DType::kI64, {static_cast<int64_t>(x.rank()), length}, [&](const Dims& i) {
    const Expr flat = found.positions.at({i[1]});
    Expr index = flat / dim_expr(strides[0]);
    for (size_t axis = 1; axis < x.rank(); ++axis) {
      index = select(condition_expr(equal(i[0], static_cast<int64_t>(axis))),
                     apply(Op::kRemainder, {flat / dim_expr(strides[axis]), dim_expr(x.shape[axis])}), index);
    }
    return index;
  });
  return {found.counts, {indices}, {1}};
}

Padded padded_compress(OpContext& op) {
  Tracer& tracer = op.tracer;
  const Value x = op.has("axis") ? op.input(0) : reshape(tracer, op.input(0), {product(op.input(0).shape)});
  const Value& condition = op.input(1);
  if (condition.rank() != 1 || condition.type != DType::kBool) fail("its condition must be a list of bool");
  const size_t axis = op.axis(0, x.rank());
  Dims shape = x.shape;
  shape[axis] = min(shape[axis], condition.shape[0]);
  const Selection found =
      true_positions(tracer, tracer.map(DType::kBool, {shape[axis]}, [&](const Dims& i) { return condition.at(i); }));
  const Value kept = tracer.map(x.type, shape, [&](const Dims& i) {
    return unless_padding(i[axis], found.counts.at({0}), element_at(x, i, axis, found.positions.at({i[axis]})));
  });
  return {found.counts, {kept}, {axis}};
}

void add_select_operators(Registry& registry) {
  add_padded(registry, "Compress", padded_compress);
  add_padded(registry, "NonMaxSuppression", padded_non_max_suppression);
  add_padded(registry, "NonZero", padded_non_zero);
  add_padded(registry, "Unique", padded_unique);
  registry["TopK"] = top_k;
}

}  // namespace pliant
