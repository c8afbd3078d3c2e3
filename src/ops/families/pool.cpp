#include "ops/compose.h"
#include "ops/families/window.h"
#include "ops/registry.h"
#include "plan/scalar.h"
#include "shape/index_map.h"

namespace pliant {
namespace {

/// A window of up to this many taps is spelled out in one expression; a larger one is a reduction.
constexpr int64_t kMostUnrolledTaps = 25;

class Pool {
 public:
  explicit Pool(OpContext& op)
      : op_(op), x_(op.input(0)), window_(op, op.attribute<std::vector<int64_t>>("kernel_shape")) {
    shape_ = joined(slice_of(x_.shape, 0, 2), window_.slide_over(op, x_));
  }

  Value largest() const {
    return combine(Op::kReduceMax, [&](const Dims& i, const Dims& tap) {
      Dims source = i;
      Dim inside = 1;
      for (size_t axis = 0; axis < window_.rank(); ++axis) {
        const Dim at = position(i, tap, axis);
        const Dim size = x_.shape[axis + 2];
        source[axis + 2] = at;
        if (never_leaves(axis)) continue;
        // Reading the edge twice does not change a maximum, and is cheaper than a test.
        if (window_.dilations[axis] == 1) {
          source[axis + 2] = max(min(at, size - 1), 0);
        } else {
          inside = both(inside, both(less_equal(0, at), less(at, size)));
        }
      }
      const DType type = compute_type(x_.type);
      return select(condition_expr(inside), x_.at(source, inside),
                    constant_expr(type, identity_of(Op::kReduceMax, type)));
    });
  }

  Value average() const {
    expect_real(x_);
    const Value sums = combine(Op::kReduceSum, [&](const Dims& i, const Dims& tap) {
      Dims source = i;
      Dim inside = 1;
      for (size_t axis = 0; axis < window_.rank(); ++axis) {
        const Dim at = source[axis + 2] = position(i, tap, axis);
        if (!never_leaves(axis)) inside = both(inside, both(less_equal(0, at), less(at, x_.shape[axis + 2])));
      }
      return x_.at(source, inside);
    });
    return op_.tracer.map(x_.type, shape_, [&](const Dims& i) {
      return sums.at(i) / cast(dim_expr(taps_counted(i)), compute_type(x_.type));
    });
  }

 private:
  bool ceil_mode() const { return op_.integer("ceil_mode", 0) != 0; }
  bool never_leaves(size_t axis) const { return window_.before[axis] == 0 && window_.after[axis] == 0 && !ceil_mode(); }

  Dim position(const Dims& i, const Dims& tap, size_t axis) const {
    return i[axis + 2] * window_.strides[axis] + tap[axis] * window_.dilations[axis] - window_.before[axis];
  }

  Dim taps_counted(const Dims& i) const {
    const bool with_padding = op_.integer("count_include_pad", 0) != 0;
    Dim count = 1;
    for (size_t axis = 0; axis < window_.rank(); ++axis) {
      Dim taps = window_.kernel[axis];
      if (!never_leaves(axis) && (ceil_mode() || !with_padding)) {
        const Dim start = position(i, Dims(window_.rank(), 0), axis);
        const Dim end = x_.shape[axis + 2] + (with_padding ? window_.after[axis] : 0);
        taps = min(taps, ceil_div(end - start, window_.dilations[axis]));
        if (!with_padding) taps = taps - max(ceil_div(-start, window_.dilations[axis]), 0);
      }
      count = count * taps;
    }
    return count;
  }

  Value combine(Op reduction, const std::function<Expr(const Dims&, const Dims&)>& element) const {
    const Dims kernel(window_.kernel.begin(), window_.kernel.end());
    const int64_t taps = product(kernel).constant();
    if (taps > kMostUnrolledTaps) {
      const Value rows = op_.tracer.map(x_.type, joined(shape_, {taps}), [&](const Dims& i) {
        return element(slice_of(i, 0, shape_.size()), unravel(i.back(), kernel));
      });
      return reduce_rows(op_.tracer, rows, reduction);
    }
    return op_.tracer.map(x_.type, shape_, [&](const Dims& i) {
      Expr total = element(i, unravel(0, kernel));
      for (int64_t tap = 1; tap < taps; ++tap)
        total = apply(combiner_of(reduction), {total, element(i, unravel(tap, kernel))});
      return total;
    });
  }

  OpContext& op_;
  const Value& x_;
  Window window_;
  Dims shape_;
};

}  // namespace

void add_pool_operators(Registry& registry) {
  registry["MaxPool"] = [](OpContext& op) { return Outputs{Pool(op).largest()}; };
  registry["AveragePool"] = [](OpContext& op) { return Outputs{Pool(op).average()}; };
}

}  // namespace pliant
