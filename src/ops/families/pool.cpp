#include "ops/compose.h"
#include "ops/families/window.h"
#include "ops/invoke.h"
#include "ops/math.h"
#include "ops/registry.h"
#include "plan/scalar.h"
#include "shape/index_map.h"

namespace pliant {
namespace {

using namespace math;

class Pool {
 public:
  explicit Pool(OpContext& op)
      : op_(op),
        x_(op.input(0)),
        window_(op, op.attribute<std::vector<int64_t>>("kernel_shape"), op.input(0, 3).rank() - 2) {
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

  /// Where in the whole input each window first has its `largest` element.
  Value places_of(const Value& largest) const {
    const Dims picture = slice_of(x_.shape, 2, x_.rank());
    const Value first =
        combine_taps(op_.tracer, DType::kI64, shape_, kernel(), Op::kReduceMin, [&](const Dims& i, const Dims& tap) {
          const auto [source, inside] = read_by(i, tap);
          const Expr element = x_.at(source, inside);
          const Expr is_largest = condition_expr(inside) & (is_equal(element, largest.at(i)) | is_nan(element));
          return select(is_largest, dim_expr(ravel(slice_of(source, 2, source.size()), picture)),
                        dim_expr(product(picture)));
        });
    const bool by_columns = op_.integer("storage_order", 0) != 0;
    return op_.tracer.map(DType::kI64, shape_, [&](const Dims& i) {
      Expr place = by_columns ? integer_expr(0) : first.at(i);
      Expr rest = first.at(i);
      for (size_t axis = picture.size(); by_columns && axis-- > 0;) {
        place = place * dim_expr(picture[axis]) + call(Op::kRemainder, rest, dim_expr(picture[axis]));
        rest = rest / dim_expr(picture[axis]);
      }
      return place + dim_expr((i[0] * x_.shape[1] + i[1]) * product(picture));
    });
  }

  Value norm() const {
    const auto p = static_cast<double>(positive_attribute(op_, "p", 2));
    const Value sums = sum([&](const Expr& x) { return magnitude_power(x, p); });
    return op_.tracer.map(x_.type, shape_, [&](const Dims& i) { return magnitude_power(sums.at(i), 1 / p); });
  }

  Value average() const {
    const Value sums = sum([](const Expr& x) { return x; });
    return op_.tracer.map(x_.type, shape_, [&](const Dims& i) {
      return sums.at(i) / cast(dim_expr(taps_counted(i)), compute_type(x_.type));
    });
  }

 private:
  Dims kernel() const { return {window_.kernel.begin(), window_.kernel.end()}; }
  bool ceil_mode() const { return op_.integer("ceil_mode", 0) != 0; }
  bool never_leaves(size_t axis) const { return window_.before[axis] == 0 && window_.after[axis] == 0 && !ceil_mode(); }

  Dim position(const Dims& i, const Dims& tap, size_t axis) const {
    return window_.position(axis, i[axis + 2], tap[axis]);
  }

  /// The indices that a tap reads, and whether they lie in the input.
  std::pair<Dims, Dim> read_by(const Dims& i, const Dims& tap) const {
    Dims source = i;
    Dim inside = 1;
    for (size_t axis = 0; axis < window_.rank(); ++axis) {
      const Dim at = source[axis + 2] = position(i, tap, axis);
      if (!never_leaves(axis)) inside = both(inside, both(less_equal(0, at), less(at, x_.shape[axis + 2])));
    }
    return {source, inside};
  }

  Value sum(const std::function<Expr(const Expr&)>& term) const {
    expect_real(x_);
    return combine(Op::kReduceSum, [&](const Dims& i, const Dims& tap) {
      const auto [source, inside] = read_by(i, tap);
      return term(x_.at(source, inside));
    });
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
    return combine_taps(op_.tracer, x_.type, shape_, kernel(), reduction, element);
  }

  OpContext& op_;
  const Value& x_;
  Window window_;
  Dims shape_;
};

Outputs max_pool(OpContext& op) {
  const Pool pool(op);
  Outputs outputs{pool.largest()};
  if (wants_output(op, 1)) outputs.push_back(pool.places_of(outputs[0]));
  return outputs;
}

}  // namespace

void add_pool_operators(Registry& registry) {
  registry["MaxPool"] = max_pool;
  registry["LpPool"] = [](OpContext& op) { return Outputs{Pool(op).norm()}; };
  registry["AveragePool"] = [](OpContext& op) { return Outputs{Pool(op).average()}; };
}

}  // namespace pliant
