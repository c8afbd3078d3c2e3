#include <numeric>

#include "ops/compose.h"
#include "ops/families/interpolate.h"
#include "ops/invoke.h"
#include "ops/math.h"
#include "ops/registry.h"

// Operators that make or read a grid of coordinates, which run from -1 to 1 and are listed x first.
namespace pliant {
namespace {

using namespace math;

// In the order of PyTorch's numbers, which the plugins' attributes hold.
enum class Blend : uint8_t { kLinear, kNearest, kCubic };
enum class Outside : uint8_t { kZeros, kBorder, kReflection };

struct Sampling {
  Blend blend;
  Outside outside;
  bool aligns_corners;
};

/// Mirrors about the centres of the outer elements if corners are aligned, else about their edges.
Expr mirrored(const Expr& index, Dim size, bool aligns_corners) {
  const int64_t repeats_edge = aligns_corners ? 0 : 1;
  const Dim period = (size - 1 + repeats_edge) * 2;
  const Expr ahead = select(is_negative(index), integer_expr(-repeats_edge) - index, index);
  const Expr phase = call(Op::kRemainder, ahead, dim_expr(max(period, 1)));
  return smaller(phase, dim_expr(period - repeats_edge) - phase);
}

std::vector<Tap> taps_at(const Expr& coordinate, Dim size, const Sampling& sampling) {
  const Expr at = sampling.aligns_corners ? (coordinate + 1.0) * 0.5 * as_real(size - 1, coordinate->type)
                                          : ((coordinate + 1.0) * as_real(size, coordinate->type) + -1.0) * 0.5;
  std::vector<Tap> taps{{as_integer(call(Op::kRoundEven, at))}};
  if (sampling.blend == Blend::kLinear) taps = linear_taps(at);
  if (sampling.blend == Blend::kCubic) taps = cubic_taps(at, -0.75);
  if (sampling.outside == Outside::kZeros) return with_zeros_outside(taps, size);
  if (sampling.outside == Outside::kReflection) {
    for (Tap& tap : taps) tap.index = mirrored(tap.index, size, sampling.aligns_corners);
  }
  return with_edges_repeated(taps, size);
}

Outputs sample_grid(OpContext& op, const Sampling& sampling) {
  const Value& x = op.input(0, 3);
  const Value& grid = input_of_rank(op, 1, x.rank());
  expect_real(grid);
  if (sampling.blend != Blend::kNearest) expect_real(x);
  std::vector<size_t> axes(x.rank() - 2);
  std::iota(axes.begin(), axes.end(), size_t{2});
  if (axes.size() > 3) fail_unsupported("more than 3 spatial axes");
  const Dim batch = op.tracer.require_equal(x.size(0), grid.size(0), "needs a grid for each picture");
  op.tracer.require_equal(grid.size(x.rank() - 1), {std::ssize(axes)}, "needs a coordinate for each spatial axis");
  for (const size_t axis : axes) op.tracer.require_at_least(x.size(axis), {1}, "cannot sample an empty axis");
  const Dims shape = joined({batch, x.shape[1]}, slice_of(grid.shape, 1, x.rank() - 1));
  return {op.tracer.map(x.type, shape, [&](const Dims& i) {
    const Dims point = joined({i[0]}, slice_of(i, 2, i.size()));
    std::vector<std::vector<Tap>> taps;
    for (const size_t axis : axes) {
      const auto component = static_cast<int64_t>(x.rank() - 1 - axis);
      taps.push_back(taps_at(grid.at(joined(point, {component})), x.shape[axis], sampling));
    }
    return interpolate(x, i, axes, taps);
  })};
}

Outputs grid_sample(OpContext& op) {
  const std::string mode = choice(op, "mode", {"linear", "nearest", "cubic", "bilinear", "bicubic"});
  const std::string padding = choice(op, "padding_mode", {"zeros", "border", "reflection"});
  return sample_grid(op, {mode == "nearest"         ? Blend::kNearest
                          : mode.ends_with("cubic") ? Blend::kCubic
                                                    : Blend::kLinear,
                          padding == "zeros"    ? Outside::kZeros
                          : padding == "border" ? Outside::kBorder
                                                : Outside::kReflection,
                          op.integer("align_corners", 0) != 0});
}

Outputs grid_sampler_plugin(OpContext& op) {
  const auto mode = [&](const char* name) {
    const int64_t given = op.integer(name, 0);
    if (given < 0 || given > 2) fail("its {} is {}, not 0, 1 or 2", name, given);
    return given;
  };
  return sample_grid(op, {static_cast<Blend>(mode("interpolation_mode")), static_cast<Outside>(mode("padding_mode")),
                          op.integer("align_corners", 0) != 0});
}

Outputs affine_grid(OpContext& op) {
  const Value& theta = input_of_rank(op, 0, 3);
  expect_real(theta);
  const Dims& sizes = op.sizes(1);
  if (sizes.size() != 4 && sizes.size() != 5) fail("it has {} sizes, not 4 or 5", sizes.size());
  const int64_t rank = std::ssize(sizes) - 2;
  const Dim batch =
      op.tracer.require_equal(theta.size(0), op.input(1).operand(sizes[0]), "needs a matrix for each picture");
  op.tracer.require_equal(theta.size(1), {rank}, "needs a row for each spatial axis");
  op.tracer.require_equal(theta.size(2), {rank + 1}, "needs a column for each spatial axis, and one more");
  for (const Dim size : sizes) op.tracer.require_at_least(op.input(1).operand(size), {0}, "needs sizes of 0 or more");
  const Dims shape = joined(joined({batch}, slice_of(sizes, 2, sizes.size())), {rank});
  const bool aligns_corners = op.integer("align_corners", 0) != 0;
  return {op.tracer.map(theta.type, shape, [&](const Dims& i) {
    Expr sum = theta.at({i[0], i.back(), rank});
    for (int64_t column = 0; column < rank; ++column) {
      const auto axis = static_cast<size_t>(rank - column);
      const Dim span = aligns_corners ? max(shape[axis] - 1, 1) : shape[axis];
      const Expr coordinate = as_real(i[axis] * 2 + 1 - shape[axis], sum->type) / as_real(span, sum->type);
      sum = sum + theta.at({i[0], i.back(), column}) * coordinate;
    }
    return sum;
  })};
}

/// Each anchor at each cell of a map, cell by cell. Only the lengths of the last two inputs matter.
Outputs grid_priors(OpContext& op) {
  const Value& anchors = input_of_rank(op, 0, 2);
  op.tracer.require_equal(anchors.size(1), {4}, "needs four numbers for each anchor");
  const Dim count = anchors.shape[0];
  const Dim width = op.input(2, 1).shape[0];
  const int64_t down = op.attribute<int64_t>("stride_h");
  const int64_t across = op.attribute<int64_t>("stride_w");
  return {op.tracer.map(anchors.type, {op.input(1, 1).shape[0] * width * count, 4}, [&](const Dims& i) {
    const Dim cell = floor_div(i[0], count);
    const Dim shift = select(equal(mod(i[1], 2), 0), mod(cell, width) * across, floor_div(cell, width) * down);
    return anchors.at({mod(i[0], count), i[1]}) + as_real(shift, compute_type(anchors.type));
  })};
}

}  // namespace

void add_grid_operators(Registry& registry) {
  registry["GridSample"] = grid_sample;
  registry["AffineGrid"] = affine_grid;
  registry["*::grid_sampler"] = grid_sampler_plugin;
  registry["*::GridPriorsTRT"] = grid_priors;
}

}  // namespace pliant
