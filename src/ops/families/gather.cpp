#include <algorithm>
#include <set>

#include "base/element.h"
#include "ops/compose.h"
#include "ops/families/scatter.h"
#include "ops/math.h"
#include "ops/registry.h"

// Operators that read or write at positions given by another tensor.
namespace pliant {
namespace {

using math::checked_index;

const Value& index_input(const OpContext& op, size_t least_rank = 0) {
  const Value& indices = op.input(1, least_rank);
  if (is_float(indices.type) || indices.type == DType::kBool)
    fail("its indices are {}, not integers", name_of(indices.type));
  return indices;
}

/// The least and the greatest element of a tensor, where it has any.
struct Extremes {
  Dim least;
  Dim greatest;
};

std::optional<Extremes> extremes_of(const Tensor* weight) {
  if (weight == nullptr || weight->count() == 0) return std::nullopt;
  int64_t least = read_integer(weight->type(), weight->data(), 0);
  int64_t greatest = least;
  for (int64_t i = 1; i < weight->count(); ++i) {
    const int64_t element = read_integer(weight->type(), weight->data(), i);
    least = std::min(least, element);
    greatest = std::max(greatest, element);
  }
  return Extremes{least, greatest};
}

/// Whether broadcasting pairs every element of `a` with every element of `b`.
bool meet_in_all_pairs(const Dims& a, const Dims& b) {
  for (size_t k = 1; k <= std::min(a.size(), b.size()); ++k) {
    if (a[a.size() - k] != 1 && b[b.size() - k] != 1) return false;
  }
  return true;
}

/// Follows positions back to the Range or the weight that holds them, through at most `steps` nodes. The answer is
/// exact.
std::optional<Extremes> extremes_of(Tracer& tracer, const Value& value, int steps = 8) {
  if (is_float(value.type) || size_of(value.type) < 4) return std::nullopt;
  if (value.elements && !value.elements->empty()) {
    Extremes found{value.elements->front(), value.elements->front()};
    for (const Dim element : *value.elements) found = {min(found.least, element), max(found.greatest, element)};
    return found;
  }
  if (value.producer == nullptr) return extremes_of(tracer.find_weight(value.name));
  if (steps == 0) return std::nullopt;
  static const std::set<std::string_view> kKeepElements{"Cast",    "Expand", "Flatten",   "Identity", "Reshape",
                                                        "Squeeze", "Tile",   "Transpose", "Unsqueeze"};
  const std::string& op = value.producer->op;
  if (op != "Range" && op != "Add" && op != "Sub" && op != "Mul" && !kKeepElements.contains(op)) return std::nullopt;
  if (std::ranges::count(value.producer->inputs, "") > 0) return std::nullopt;
  std::vector<Value> inputs;
  for (const std::string& name : value.producer->inputs) inputs.push_back(tracer.find(name));
  const std::optional<Extremes> a = extremes_of(tracer, inputs[0], steps - 1);
  if (!a || kKeepElements.contains(op)) return a;
  const std::optional<Extremes> b = extremes_of(tracer, inputs.back(), steps - 1);
  if (!b) return std::nullopt;
  if (op == "Range") {
    const Dim last = a->least + (value.shape[0] - 1) * b->least;
    return b->least.bounds().low > 0 ? Extremes{a->least, last} : Extremes{min(a->least, last), max(a->least, last)};
  }
  if (!meet_in_all_pairs(inputs[0].shape, inputs[1].shape)) return std::nullopt;
  if (op == "Add") return Extremes{a->least + b->least, a->greatest + b->greatest};
  if (op == "Sub") return Extremes{a->least - b->greatest, a->greatest - b->least};
  if (a->least.bounds().low < 0 || b->least.bounds().low < 0) return std::nullopt;
  return Extremes{a->least * b->least, a->greatest * b->greatest};
}

Outputs gather(OpContext& op) {
  const Value& x = op.input(0);
  const Value& indices = index_input(op);
  const size_t axis = op.axis(0, x.rank());
  const Dim size = x.shape[axis];
  const std::string demand = fmt::format("picks positions on axis {}, which must be large enough to hold them", axis);
  if (indices.elements) {
    Dim needed = 0;
    for (const Dim index : *indices.elements) needed = max(needed, max(index + 1, -index));
    op.tracer.require_at_least(x.size(axis), indices.operand(needed), demand);
  } else if (const auto ends = extremes_of(op.tracer, indices)) {
    const Dim count = product(indices.shape);
    const Dim needed = max(ends->greatest + 1, -ends->least);
    op.tracer.require_at_least(
        x.size(axis), indices.operand(op.tracer.is_positive(count) ? needed : select(less(0, count), needed, 0)),
        demand);
  } else {
    op.tracer.require_at_least(x.size(axis), {min(product(indices.shape), 1)}, demand);
  }
  const Dims shape = joined(joined(slice_of(x.shape, 0, axis), indices.shape), slice_of(x.shape, axis + 1, x.rank()));
  return {op.tracer.map(x.type, shape, [&](const Dims& i) {
    const Expr index = indices.at(slice_of(i, axis, axis + indices.rank()));
    Dims source = joined(joined(slice_of(i, 0, axis), {0}), slice_of(i, axis + indices.rank(), i.size()));
    const std::optional<Dim> known = indices.elements ? to_element(index) : std::nullopt;
    if (!known) return x.at(source, {axis}, {checked_index(index, size)});
    source[axis] = select(less(*known, 0), *known + size, *known);
    return x.at(source);
  })};
}

/// The element of `x` that GatherElements and ScatterElements pair with `indices` at `i`.
Expr element_along(const Value& x, const Value& indices, size_t axis, Dims i) {
  const Expr index = checked_index(indices.at(i), x.shape[axis]);
  i[axis] = 0;
  return x.at(i, {axis}, {index});
}

size_t require_elementwise_indices(OpContext& op) {
  const Value& x = op.input(0);
  const Value& indices = index_input(op);
  if (indices.rank() != x.rank()) fail("its data has {} axes and its indices {}", x.rank(), indices.rank());
  const size_t axis = op.axis(0, x.rank());
  for (size_t k = 0; k < x.rank(); ++k) {
    const Operand least = k == axis ? Operand{min(product(indices.shape), 1)} : indices.size(k);
    op.tracer.require_at_least(x.size(k), least,
                               fmt::format("needs data at least as large as its indices on axis {}", k));
  }
  return axis;
}

Outputs gather_elements(OpContext& op) {
  const size_t axis = require_elementwise_indices(op);
  return {op.tracer.map(op.input(0).type, op.input(1).shape,
                        [&](const Dims& i) { return element_along(op.input(0), op.input(1), axis, i); })};
}

void require_updates(OpContext& op, const Dims& shape) {
  const Value& updates = op.input(2);
  expect_same_type(op.input(0), updates);
  if (updates.rank() != shape.size()) fail("its updates have {} axes, not {}", updates.rank(), shape.size());
  for (size_t k = 0; k < shape.size(); ++k) {
    op.tracer.require_equal(updates.size(k), {shape[k]}, fmt::format("needs as many updates as places on axis {}", k));
  }
}

Outputs scatter_elements(OpContext& op) {
  const size_t axis = require_elementwise_indices(op);
  require_updates(op, op.input(1).shape);
  const size_t whole_axes = repeated_last_axes(op, axis);
  return {scatter_in_order(op, slice_of(op.input(1).shape, 0, op.input(1).rank() - whole_axes), whole_axes,
                           [&](const Value& out, const Dims& i) { return element_along(out, op.input(1), axis, i); })};
}

/// GatherND and ScatterND: each row of the indices is a position on `depth` axes after the batch axes.
class Tuples {
 public:
  Tuples(OpContext& op, int64_t batch_axes) : indices_(index_input(op, 1)), batch_(static_cast<size_t>(batch_axes)) {
    const Value& x = op.input(0);
    depth_ = static_cast<size_t>(op.tracer.decide(indices_.shape.back()));
    if (batch_ >= indices_.rank() || batch_ + depth_ > x.rank()) {
      fail("its indices reach {} axes into a tensor with {}", batch_ + depth_, x.rank());
    }
    for (size_t k = 0; k < batch_ + depth_; ++k) {
      if (k < batch_) {
        op.tracer.require_equal(x.size(k), indices_.size(k), fmt::format("needs equal batch sizes on axis {}", k));
      } else {
        op.tracer.require_at_least(x.size(k), {min(product(indices_.shape), 1)}, "cannot index an empty axis");
      }
    }
    shape = joined(slice_of(indices_.shape, 0, indices_.rank() - 1), slice_of(x.shape, batch_ + depth_, x.rank()));
  }

  Expr element(const Value& x, const Dims& i) const {
    const size_t row_axes = indices_.rank() - 1;
    std::vector<size_t> axes;
    std::vector<Expr> offsets;
    for (size_t k = 0; k < depth_; ++k) {
      axes.push_back(batch_ + k);
      offsets.push_back(
          checked_index(indices_.at(joined(slice_of(i, 0, row_axes), {static_cast<int64_t>(k)})), x.shape[batch_ + k]));
    }
    return x.at(joined(joined(slice_of(i, 0, batch_), Dims(depth_, 0)), slice_of(i, row_axes, i.size())), axes,
                offsets);
  }

  Dims shape;

 private:
  const Value& indices_;
  size_t batch_;
  size_t depth_ = 0;
};

Outputs gather_nd(OpContext& op) {
  const Tuples tuples(op, op.integer("batch_dims", 0));
  return {op.tracer.map(op.input(0).type, tuples.shape, [&](const Dims& i) { return tuples.element(op.input(0), i); })};
}

Outputs scatter_nd(OpContext& op) {
  const Tuples tuples(op, 0);
  require_updates(op, tuples.shape);
  const auto place = [&](const Value& out, const Dims& i) { return tuples.element(out, i); };
  if (is_plain_assignment(op)) return {op.tracer.scatter(op.input(0), op.input(2), place)};
  const size_t row_axes = op.input(1).rank() - 1;
  return {scatter_in_order(op, slice_of(tuples.shape, 0, row_axes), tuples.shape.size() - row_axes, place)};
}

Outputs one_hot(OpContext& op) {
  const Value& indices = op.input(0);
  const Value& values = op.input(2);
  if (op.elements(1).size() != 1 || values.shape != Dims{2}) fail("it needs one depth and two values");
  const Dim depth = to_element(cast(element_expr(op.elements(1)[0], op.input(1).type), DType::kI64)).value();
  op.tracer.require_at_least(op.input(1).operand(depth), {1}, "needs a depth of 1 or more");
  const size_t axis = op.axis(-1, indices.rank() + 1);
  Dims shape = indices.shape;
  shape.insert(shape.begin() + static_cast<ptrdiff_t>(axis), depth);
  return {op.tracer.map(values.type, shape, [&](Dims i) {
    const Dim position = i[axis];
    i.erase(i.begin() + static_cast<ptrdiff_t>(axis));
    const Expr index = cast(indices.at(i), DType::kI64);
    const Expr is_on = apply(Op::kOr, {apply(Op::kEqual, {index, dim_expr(position)}),
                                       apply(Op::kEqual, {index, dim_expr(position - depth)})});
    return select(is_on, values.at({1}), values.at({0}));
  })};
}

}  // namespace

void add_gather_operators(Registry& registry) {
  registry["Gather"] = gather;
  registry["GatherElements"] = gather_elements;
  registry["GatherND"] = gather_nd;
  registry["Scatter"] = registry["ScatterElements"] = scatter_elements;
  registry["ScatterND"] = scatter_nd;
  registry["OneHot"] = one_hot;
}

}  // namespace pliant
