#include <numeric>

#include "ops/families/convolution.h"
#include "ops/families/interpolate.h"
#include "ops/invoke.h"
#include "ops/math.h"
#include "ops/registry.h"
#include "shape/index_map.h"

namespace pliant {
namespace {

using namespace math;

/// A convolution whose every tap is moved by an offset, and may be weighted by a mask.
Outputs deformable_convolution(OpContext& op) {
  const Value& x = op.input(0);
  expect_real(x);
  expect_same_type(x, op.input(1));
  const Convolution conv(op, x, op.input(1));
  const int64_t rank = std::ssize(conv.window.kernel);
  const int64_t offset_groups = positive_attribute(op, "offset_group", 1);
  const Dim channels_each = divided_axis(op.tracer, x, 1, offset_groups, "offset groups");
  const Dim taps = product(conv.kernel());
  const auto require_per_tap = [&](size_t input, int64_t numbers) {
    const Value& given = input_of_rank(op, input, x.rank());
    expect_same_type(x, given);
    for (size_t axis = 0; axis < x.rank(); ++axis) {
      op.tracer.require_equal(given.size(axis), {axis == 1 ? taps * offset_groups * numbers : conv.shape[axis]},
                              fmt::format("needs offsets and a mask that fit its result on axis {}", axis));
    }
  };
  require_per_tap(2, rank);
  if (op.has_input(4)) require_per_tap(4, 1);
  std::vector<size_t> axes(conv.window.rank());
  std::iota(axes.begin(), axes.end(), size_t{2});

  const auto pixel = [&](Dim picture, Dim channel, const Dims& place, const Dims& tap) {
    const Dim slot = floor_div(channel, channels_each) * taps + ravel(tap, conv.kernel());
    std::vector<std::vector<Tap>> around;
    for (size_t axis = 0; axis < place.size(); ++axis) {
      const Expr offset = op.input(2).at(joined({picture, slot * rank + static_cast<int64_t>(axis)}, place));
      const Expr at = as_real(conv.window.position(axis, place[axis], tap[axis]), offset->type) + offset;
      around.push_back(with_zeros_outside(linear_taps(at), x.shape[axis + 2]));
    }
    const Expr sample = interpolate(x, joined({picture, channel}, place), axes, around);
    return op.has_input(4) ? sample * op.input(4).at(joined({picture, slot}, place)) : sample;
  };
  const Value sums = conv.multiply_windows(op.tracer, op.input(1), pixel, matmul);
  if (!op.has_input(3)) return {sums};
  op.tracer.require_equal(input_of_rank(op, 3, 1).size(0), {conv.shape[1]}, "needs a bias for each output channel");
  return {op.tracer.map(x.type, conv.shape, [&](const Dims& i) { return sums.at(i) + op.input(3).at({i[1]}); })};
}

}  // namespace

void add_deform_operators(Registry& registry) { registry["DeformConv"] = deformable_convolution; }

}  // namespace pliant
