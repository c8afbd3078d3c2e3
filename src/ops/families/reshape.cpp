#include <algorithm>
#include <numeric>

#include "ops/compose.h"
#include "ops/registry.h"

// Operators that give the same elements another shape or order.
namespace pliant {
namespace {

Outputs reshape_operator(OpContext& op) {
  Tracer& tracer = op.tracer;
  const Value& x = op.input(0);
  const Value& target = op.input(1);
  Dims shape = op.sizes(1);
  std::optional<size_t> inferred;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    Dim& size = shape[axis];
    if (tracer.is_positive(size) || tracer.decide(less(0, size), true)) continue;
    tracer.require_at_least(target.operand(size), {-1}, "reshapes to sizes that cannot be below -1");
    if (tracer.decide(equal(size, -1), false)) {
      if (inferred) fail("its shape has -1 twice");
      inferred = axis;
      size = 1;
    } else if (op.integer("allowzero", 0) == 0) {
      if (axis >= x.rank()) fail("its shape copies axis {} of a tensor with {} axes", axis, x.rank());
      size = x.shape[axis];
    }
  }

  const Operand have = x.operand(product(x.shape));
  const Operand want = target.operand(product(shape));
  if (!inferred) {
    tracer.require(equal(have.size, want.size), Rule::kEqual, "needs equal counts of elements before and after",
                   {have, want});
    return {reshape(tracer, x, shape)};
  }
  if (!tracer.is_positive(want.size))
    tracer.require_at_least(want, {1}, "works out a -1 from other sizes, which cannot be 0");
  if (!divide_exactly(have.size, want.size, shape[*inferred])) {
    tracer.require(equal(mod(have.size, want.size), 0), Rule::kDivides,
                   "works out a -1 by dividing the count of elements", {have, want});
    shape[*inferred] = floor_div(have.size, want.size);
  }
  if (tracer.is_positive(have.size)) tracer.note_positive(shape[*inferred]);
  return {reshape(tracer, x, shape)};
}

Outputs flatten(OpContext& op) {
  const Value& x = op.input(0);
  const size_t axis = op.integer("axis", 1) == static_cast<int64_t>(x.rank()) ? x.rank() : op.axis(1, x.rank());
  return {reshape(op.tracer, x, {product(slice_of(x.shape, 0, axis)), product(slice_of(x.shape, axis, x.rank()))})};
}

Outputs squeeze(OpContext& op) {
  const Value& x = op.input(0);
  const std::vector<size_t> axes = op.axes(1, x.rank()).value_or(std::vector<size_t>{});
  Dims shape;
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    if (std::count(axes.begin(), axes.end(), axis) > 0) {
      op.tracer.require_equal(x.size(axis), {1}, fmt::format("removes axis {}, whose size must be 1", axis));
    } else if (!axes.empty() || !op.tracer.decide(equal(x.shape[axis], 1), false)) {
      shape.push_back(x.shape[axis]);
    }
  }
  return {reshape(op.tracer, x, shape)};
}

Outputs unsqueeze(OpContext& op) {
  const Value& x = op.input(0);
  const std::optional<Dims> given = op.list(1, "axes");
  if (!given) fail("it names no axes");
  std::vector<size_t> axes = op.axes(1, x.rank() + given->size()).value();
  std::sort(axes.begin(), axes.end());
  Dims shape = x.shape;
  for (const size_t axis : axes) shape.insert(shape.begin() + static_cast<ptrdiff_t>(axis), 1);
  return {reshape(op.tracer, x, shape)};
}

Outputs transpose_operator(OpContext& op) {
  const Value& x = op.input(0);
  std::vector<size_t> reversed(x.rank());
  std::iota(reversed.rbegin(), reversed.rend(), size_t{0});
  if (!op.has("perm")) return {transpose(op.tracer, x, reversed)};
  std::vector<size_t> order;
  for (const int64_t axis : op.integers("perm")) order.push_back(normalise_axis(axis, x.rank()));
  if (!std::is_permutation(order.begin(), order.end(), reversed.begin(), reversed.end())) {
    fail("its perm is no order of the {} axes of '{}'", x.rank(), x.name);
  }
  return {transpose(op.tracer, x, order)};
}

Outputs expand_operator(OpContext& op) {
  const Value& x = op.input(0);
  const Dims& sizes = op.sizes(1);
  Dims shape = joined(Dims(std::max(sizes.size(), x.rank()) - x.rank(), 1), x.shape);
  for (size_t k = 0; k < sizes.size(); ++k) {
    const size_t axis = shape.size() - sizes.size() + k;
    const Operand wanted = op.input(1).operand(sizes[k]);
    if (!op.tracer.is_positive(wanted.size))
      op.tracer.require_at_least(wanted, {0}, "expands to sizes that cannot be negative");
    const Operand own = axis + x.rank() >= shape.size() ? x.size(axis + x.rank() - shape.size()) : Operand{1};
    shape[axis] = op.tracer.require_broadcast(own, wanted, axis);
  }
  return {expand(op.tracer, x, shape)};
}

Outputs tile(OpContext& op) {
  const Value& x = op.input(0);
  const Dims& repeats = op.sizes(1);
  if (repeats.size() != x.rank()) fail("it has {} repeats for {} axes", repeats.size(), x.rank());
  Dims shape;
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    op.tracer.require_at_least(op.input(1).operand(repeats[axis]), {0},
                               "repeats a count of times that cannot be negative");
    shape.push_back(x.shape[axis] * repeats[axis]);
  }
  return {op.tracer.map(x.type, shape, [&](Dims i) {
    for (size_t axis = 0; axis < i.size(); ++axis) i[axis] = mod(i[axis], x.shape[axis]);
    return x.at(i);
  })};
}

int64_t block_size(const OpContext& op) {
  const int64_t block = op.attribute<int64_t>("blocksize");
  if (block < 1 || block > kLargestAxis) fail("its blocksize is {}", block);
  if (op.input(0).rank() != 4) fail("'{}' has {} axes, not 4", op.input(0).name, op.input(0).rank());
  return block;
}

Dim in_blocks(OpContext& op, size_t axis, int64_t block) {
  const Operand size = op.input(0).size(axis);
  op.tracer.require(equal(mod(size.size, block), 0), Rule::kDivides,
                    fmt::format("cuts axis {} into blocks, so its size must be a multiple of theirs", axis),
                    {size, {block}});
  return floor_div(size.size, block);
}

Outputs depth_to_space(OpContext& op) {
  const Value& x = op.input(0);
  const int64_t block = block_size(op);
  const Dim channels = in_blocks(op, 1, block * block);
  const bool channels_outermost = op.text("mode", "DCR") == "CRD";
  return {op.tracer.map(x.type, {x.shape[0], channels, x.shape[2] * block, x.shape[3] * block}, [&](const Dims& i) {
    const Dim cell = mod(i[2], block) * block + mod(i[3], block);
    const Dim channel = channels_outermost ? i[1] * (block * block) + cell : cell * channels + i[1];
    return x.at({i[0], channel, floor_div(i[2], block), floor_div(i[3], block)});
  })};
}

Outputs space_to_depth(OpContext& op) {
  const Value& x = op.input(0);
  const int64_t block = block_size(op);
  const Dims shape{x.shape[0], x.shape[1] * (block * block), in_blocks(op, 2, block), in_blocks(op, 3, block)};
  const bool channels_outermost = op.text("mode", "DCR") == "CRD";
  return {op.tracer.map(x.type, shape, [&](const Dims& i) {
    const Dim cell = channels_outermost ? mod(i[1], block * block) : floor_div(i[1], x.shape[1]);
    const Dim channel = channels_outermost ? floor_div(i[1], block * block) : mod(i[1], x.shape[1]);
    return x.at({i[0], channel, i[2] * block + floor_div(cell, block), i[3] * block + mod(cell, block)});
  })};
}

}  // namespace

void add_reshape_operators(Registry& registry) {
  registry["Reshape"] = reshape_operator;
  registry["Flatten"] = flatten;
  registry["Squeeze"] = squeeze;
  registry["Unsqueeze"] = unsqueeze;
  registry["Transpose"] = transpose_operator;
  registry["Expand"] = expand_operator;
  registry["Tile"] = tile;
  registry["DepthToSpace"] = depth_to_space;
  registry["SpaceToDepth"] = space_to_depth;
}

}  // namespace pliant
