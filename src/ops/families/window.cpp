#include "ops/families/window.h"

#include <algorithm>

#include "ops/compose.h"
#include "plan/scalar.h"
#include "shape/index_map.h"

namespace pliant {
namespace {

/// A window of up to this many taps is spelled out in one expression; a larger one is a reduction.
constexpr int64_t kMostUnrolledTaps = 25;

void check_list(const char* name, const std::vector<int64_t>& values, size_t count, int64_t least) {
  if (values.size() != count) fail("it has {} {}, not {}", values.size(), name, count);
  for (const int64_t value : values) {
    if (value < least || value > kLargestAxis) fail("its {} hold {}", name, value);
  }
}

}  // namespace

Window::Window(const OpContext& op, std::vector<int64_t> kernel_shape, size_t spatial_axes)
    : kernel(std::move(kernel_shape)),
      strides(op.integers("strides", std::vector<int64_t>(rank(), 1))),
      dilations(op.integers("dilations", std::vector<int64_t>(rank(), 1))),
      auto_pad(op.text("auto_pad", "NOTSET")) {
  const std::vector<int64_t> zeros(2 * rank(), 0);
  const std::vector<int64_t> pads = auto_pad == "VALID" ? zeros : op.integers("pads", zeros);
  check_list("kernel sizes", kernel, spatial_axes, 1);
  check_list("strides", strides, rank(), 1);
  check_list("dilations", dilations, rank(), 1);
  check_list("pads", pads, 2 * rank(), 0);
  before.assign(pads.begin(), pads.begin() + static_cast<ptrdiff_t>(rank()));
  after.assign(pads.begin() + static_cast<ptrdiff_t>(rank()), pads.end());
}

void Window::share_padding(size_t axis, Dim total, bool extra_at_end) {
  before[axis] = extra_at_end ? floor_div(total, 2) : ceil_div(total, 2);
  after[axis] = total - before[axis];
}

Dims Window::slide_over(OpContext& op, const Value& x) {
  Dims sizes;
  for (size_t axis = 0; axis < rank(); ++axis) {
    const Dim size = x.shape[axis + 2];
    const int64_t stride = strides[axis];
    if (auto_pad.starts_with("SAME")) {
      sizes.push_back(ceil_div(size, stride));
      share_padding(axis, max(reach(axis) - 1 - mod(size - 1, stride), 0), auto_pad == "SAME_UPPER");
      continue;
    }
    const Dim slack = size + before[axis] + after[axis] - reach(axis);
    Dim count = floor_div(slack, stride) + 1;
    Dim least = size - slack;
    if (op.integer("ceil_mode", 0) != 0) {
      // A last window that would start in the padding is dropped.
      count = min(ceil_div(slack, stride) + 1, ceil_div(size + before[axis], stride));
      least = least - (stride - 1);
    }
    if (!op.tracer.is_positive(size) || less(1, least) != 0) {
      op.tracer.require_at_least(x.size(axis + 2), {max(least, 1)},
                                 fmt::format("needs axis {} to be at least as large as its window", axis + 2));
    }
    op.tracer.note_positive(count);
    sizes.push_back(count);
  }
  return sizes;
}

Value combine_taps(Tracer& tracer, DType type, const Dims& shape, const Dims& kernel, Op op,
                   const std::function<Expr(const Dims&, const Dims&)>& term) {
  const Dim taps = product(kernel);
  if (!taps.is_constant() || taps.constant() > kMostUnrolledTaps) {
    const Value results = tracer.map_rows(type, joined(shape, {taps}), shape.size(), false, [&](const Dims& i) {
      return apply(op, {term(slice_of(i, 0, shape.size()), unravel(i.back(), kernel))});
    });
    return reshape(tracer, results, shape);
  }
  return tracer.map(type, shape, [&](const Dims& i) {
    Expr total = term(i, unravel(0, kernel));
    for (int64_t tap = 1; tap < taps.constant(); ++tap)
      total = apply(combiner_of(op), {total, term(i, unravel(tap, kernel))});
    return total;
  });
}

}  // namespace pliant
