#include "ops/families/scatter.h"

#include <algorithm>
#include <set>

#include "base/element.h"
#include "ops/compose.h"
#include "ops/routines.h"
#include "shape/index_map.h"

namespace pliant {
namespace {

std::optional<Op> reduction_of(const OpContext& op) {
  const std::string reduction = op.text("reduction", "none");
  const bool is_logical = op.input(0).type == DType::kBool;
  if (reduction == "none") return std::nullopt;
  if (reduction == "add") return is_logical ? Op::kMax : Op::kAdd;
  if (reduction == "mul") return Op::kMul;
  if (reduction == "min") return Op::kMin;
  if (reduction == "max") return Op::kMax;
  fail_unsupported("the reduction '{}'", reduction);
}

/// Whether no two rows of `depth` positions can name one place, whatever the sizes that negative ones count from.
bool are_distinct(const std::vector<int64_t>& positions, size_t depth) {
  for (size_t i = depth; i < positions.size(); ++i) {
    if ((positions[i] < 0) != (positions[i - depth] < 0)) return false;
  }
  std::set<std::vector<int64_t>> rows;
  for (size_t i = 0; i < positions.size(); i += depth) {
    if (!rows.emplace(&positions[i], &positions[i] + depth).second) return false;
  }
  return true;
}

std::optional<std::vector<int64_t>> constant_positions(const Tracer& tracer, const Value& indices) {
  std::vector<int64_t> positions;
  if (indices.elements && std::ranges::all_of(*indices.elements, &Dim::is_constant)) {
    for (const Dim element : *indices.elements) positions.push_back(element.constant());
    return positions;
  }
  const Tensor* weight = tracer.find_weight(indices.name);
  if (weight == nullptr) return std::nullopt;
  for (int64_t i = 0; i < weight->count(); ++i) positions.push_back(read_integer(weight->type(), weight->data(), i));
  return positions;
}

/// Whether positions are a grid of ranges and lists without repeats, as exporters spell x[a:b, c] = y.
bool is_grid(Tracer& tracer, const Value& value, int steps = 16) {
  if (const auto positions = constant_positions(tracer, value)) return are_distinct(*positions, 1);
  if (value.elements && value.elements->size() == 1) return true;
  if (value.producer == nullptr || steps == 0) return false;
  static const std::set<std::string_view> kArrangeTheirFirstInput{"Cast",  "Expand",  "Identity", "Reshape",
                                                                  "Slice", "Squeeze", "Unsqueeze"};
  const auto input_is_grid = [&](const std::string& name) { return is_grid(tracer, tracer.find(name), steps - 1); };
  const Node& node = *value.producer;
  if (node.op == "Concat") return std::ranges::all_of(node.inputs, input_is_grid);
  return node.op == "Range" || (kArrangeTheirFirstInput.contains(node.op) && input_is_grid(node.inputs[0]));
}

/// Only the rows' numbers are scattered, and each row then reads the last update that named it. That is a Map, so it
/// fuses with its neighbours, and several scatters into one tensor make one pass over it.
Value replace_rows(Tracer& tracer, const Value& data, const Dims& rows, const Value& positions, const Value& updates) {
  const Dim count = positions.shape[0];
  const Value none = tracer.map(DType::kI64, {product(rows), 1}, [](const Dims&) { return integer_expr(-1); });
  const Value numbers = tracer.map(DType::kI64, {count, 1}, [](const Dims& i) { return dim_expr(i[0]); });
  const Value winners = scatter_rows(tracer, none, positions, numbers, std::nullopt);
  const Value listed = reshape(tracer, updates, joined({count}, slice_of(data.shape, rows.size(), data.rank())));
  return tracer.map(data.type, data.shape, [&](const Dims& i) {
    const Expr winner = winners.at({ravel(slice_of(i, 0, rows.size()), rows), 0});
    const Expr update = element_at(listed, joined({0}, slice_of(i, rows.size(), i.size())), 0,
                                   apply(Op::kMax, {winner, integer_expr(0)}));
    return select(apply(Op::kLess, {winner, integer_expr(0)}), data.at(i), update);
  });
}

}  // namespace

size_t repeated_last_axes(OpContext& op, size_t axis) {
  const Value& indices = op.input(1);
  if (indices.producer == nullptr || indices.producer->op != "Expand") return 0;
  const Dims source = op.tracer.find(indices.producer->inputs[0]).shape;
  size_t count = 0;
  for (size_t k = indices.rank() - 1; k > axis; --k, ++count) {
    const bool is_repeated = count >= source.size() || source[source.size() - 1 - count] == 1;
    if (!is_repeated || indices.shape[k] != op.input(0).shape[k] || !op.tracer.is_positive(indices.shape[k])) break;
  }
  return count;
}

bool is_plain_assignment(OpContext& op) {
  const Value& indices = op.input(1);
  const auto depth = static_cast<size_t>(op.tracer.decide(indices.shape.back()));
  if (reduction_of(op) || depth == 0) return false;
  if (product(slice_of(indices.shape, 0, indices.rank() - 1)) == 1) return true;
  const std::optional<std::vector<int64_t>> positions = constant_positions(op.tracer, indices);
  return positions ? are_distinct(*positions, depth) : is_grid(op.tracer, indices);
}

Value scatter_in_order(OpContext& op, const Dims& listed, size_t whole_axes,
                       const std::function<Expr(const Value&, const Dims&)>& place) {
  Tracer& tracer = op.tracer;
  const Value& data = op.input(0);
  const size_t indexed_axes = data.rank() - whole_axes;
  const Dims rows = slice_of(data.shape, 0, indexed_axes);
  const Dims strides = dense_strides(rows);
  Value addressed = data;
  addressed.elements.reset();  // so that each place is a load
  const Value positions = tracer.map(DType::kI64, listed, [&](const Dims& i) {
    const Expr load = place(addressed, joined(i, Dims(whole_axes, 0)));
    Expr row = dim_expr(ravel(slice_of(load->indices, 0, indexed_axes), rows));
    for (size_t k = 0; k < load->axes.size(); ++k) row = row + load->args[k] * dim_expr(strides[load->axes[k]]);
    return row;
  });
  const Dim count = product(listed), width = product(slice_of(data.shape, indexed_axes, data.rank()));
  if (whole_axes > 0 && !reduction_of(op))
    return replace_rows(tracer, data, rows, reshape(tracer, positions, {count}), op.input(2));
  const Value result =
      scatter_rows(tracer, reshape(tracer, data, {product(rows), width}), reshape(tracer, positions, {count}),
                   reshape(tracer, op.input(2), {count, width}), reduction_of(op));
  return reshape(tracer, result, data.shape);
}

}  // namespace pliant
