#include <numeric>

#include "ops/compose.h"
#include "ops/families/window.h"
#include "ops/invoke.h"
#include "ops/math.h"
#include "ops/registry.h"
#include "shape/index_map.h"

// Operators that put elements back in a picture or a sequence.
namespace pliant {
namespace {

using namespace math;

Outputs center_crop_pad(OpContext& op) {
  const Value& x = op.input(0);
  std::vector<size_t> axes(x.rank());
  std::iota(axes.begin(), axes.end(), size_t{0});
  axes = op.axes(op.node.inputs.size(), x.rank()).value_or(axes);
  const Dims& sizes = op.sizes(1);
  if (sizes.size() != axes.size()) fail("it has {} sizes for {} axes", sizes.size(), axes.size());
  Dims pads(2 * x.rank(), 0);
  for (size_t k = 0; k < axes.size(); ++k) {
    const Dim growth = sizes[k] - x.shape[axes[k]];
    pads[axes[k]] = trunc_div(growth, 2);
    pads[axes[k] + x.rank()] = growth - pads[axes[k]];
  }
  return {invoke(op, "Pad", {x, size_list(op.tracer, pads)})};
}

/// Each pixel sums the blocks that cover it, so nothing is written twice.
Outputs columns_to_image(OpContext& op) {
  Tracer& tracer = op.tracer;
  const Value& columns = input_of_rank(op, 0, 3);
  std::vector<int64_t> block;
  for (const Dim size : op.sizes(2)) block.push_back(tracer.decide(size));
  const Dims kernel(block.begin(), block.end());
  Value image{TracedValue{columns.type, joined({columns.shape[0], 0}, op.sizes(1))}, -1, op.input(1).name};
  Window window(op, block, op.sizes(1).size());
  image.shape[1] = divided_axis(tracer, columns, 1, product(kernel), "a block's elements");
  const Dims places = window.slide_over(op, image);
  tracer.require_equal(columns.size(2), op.input(1).operand(product(places)),
                       "needs a column for each place of the block");
  return {combine_taps(tracer, columns.type, image.shape, kernel, Op::kReduceSum, [&](const Dims& i, const Dims& tap) {
    Dims place;
    Dim covers = 1;
    for (size_t axis = 0; axis < tap.size(); ++axis) {
      const Dim start = i[axis + 2] - window.position(axis, 0, tap[axis]);
      place.push_back(floor_div(start, window.strides[axis]));
      covers = both(both(covers, equal(mod(start, window.strides[axis]), 0)),
                    both(less_equal(0, start), less(place.back(), places[axis])));
    }
    return columns.at({i[0], i[1] * product(kernel) + ravel(tap, kernel), ravel(place, places)}, covers);
  })};
}

Outputs max_unpool(OpContext& op) {
  Tracer& tracer = op.tracer;
  const Value& x = op.input(0, 3);
  input_of_rank(op, 1, x.rank());
  const Value& indices = integer_input(op, 1);
  const Window window(op, op.attribute<std::vector<int64_t>>("kernel_shape"), x.rank() - 2);
  Dims shape = x.shape;
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    tracer.require_equal(x.size(axis), indices.size(axis), "needs an index for each element");
    if (axis < 2) continue;
    const size_t k = axis - 2;
    shape[axis] = (x.shape[axis] - 1) * window.strides[k] + window.kernel[k] - window.before[k] - window.after[k];
    tracer.require_at_least(x.operand(shape[axis]), {1},
                            fmt::format("crops axis {}, and something must be left", axis));
  }
  if (op.has_input(2) && op.sizes(2).size() != x.rank())
    fail("it has {} sizes for {} axes", op.sizes(2).size(), x.rank());
  for (size_t axis = 0; axis < x.rank() && op.has_input(2); ++axis) {
    // ONNX counts the indices in the smaller shape, and ONNX Runtime in the larger.
    if (!tracer.decide(equal(op.sizes(2)[axis], shape[axis]), true)) {
      fail_unsupported("an output_shape other than the one that its kernel gives");
    }
  }
  const auto flat = [&](const Value& value) { return reshape(tracer, value, {product(x.shape)}); };
  const Value zeros =
      tracer.map(x.type, {product(shape)}, [&](const Dims&) { return constant_expr(compute_type(x.type), {}); });
  const Value places =
      tracer.map(DType::kI64, x.shape, [&](const Dims& i) { return checked_position(indices.at(i), product(shape)); });
  return {reshape(tracer, invoke(op, "ScatterElements", {zeros, flat(places), flat(x)}), shape)};
}

Outputs reverse_sequence(OpContext& op) {
  const Value& x = op.input(0, 2);
  const size_t batch = normalise_axis(op.integer("batch_axis", 1), 2);
  const size_t time = normalise_axis(op.integer("time_axis", 0), 2);
  if (batch == time) fail("its batch_axis and time_axis are the same");
  const Value& lengths = integer_input(op, 1);
  op.tracer.require_equal(x.size(batch), input_of_rank(op, 1, 1).size(0), "needs a length for each item");
  return {op.tracer.map(x.type, x.shape, [&](Dims i) {
    const Expr length = checked_position(lengths.at({i[batch]}), x.shape[time] + 1);
    const Expr step = dim_expr(i[time]);
    i[time] = 0;
    return x.at(i, {time}, {select(is_less(step, length), length - step - integer_expr(1), step)});
  })};
}

/// mmdeploy's gather along the indices' last axis, with those before it as the batch.
Outputs gather_top(OpContext& op) {
  const Value& indices = op.input(1, 1);
  const Value tuples = reshape(op.tracer, indices, joined(indices.shape, {1}));
  return {invoke(op, "GatherND", {op.input(0), tuples}, {{"batch_dims", static_cast<int64_t>(indices.rank() - 1)}})};
}

}  // namespace

void add_rearrange_operators(Registry& registry) {
  registry["CenterCropPad"] = center_crop_pad;
  registry["Col2Im"] = columns_to_image;
  registry["MaxUnpool"] = max_unpool;
  registry["ReverseSequence"] = reverse_sequence;
  registry["*::GatherTopk"] = gather_top;
}

}  // namespace pliant
