#include <numeric>

#include "ops/registry.h"
#include "shape/real.h"

namespace pliant {
namespace {

Expr as_real(Dim value) { return cast(dim_expr(value), DType::kF32); }

/// One place that an output element reads along an axis.
struct Tap {
  Expr index;
  Expr weight;
};

/// Coordinates are computed in fp32 and in ONNX Runtime's order, so that "nearest" picks the same pixel.
class Resize {
 public:
  explicit Resize(OpContext& op)
      : op_(op),
        x_(op.input(0)),
        mode_(op.text("mode", "nearest")),
        transform_(op.text("coordinate_transformation_mode", op.opset < 11 ? "asymmetric" : "half_pixel")),
        rounding_(op.text("nearest_mode", op.opset < 11 ? "" : "round_prefer_floor")),
        shape_(x_.shape),
        scales_(x_.rank(), real_expr(1)) {
    if (mode_ != "nearest" && mode_ != "linear" && mode_ != "cubic") fail("it has the unknown mode '{}'", mode_);
    if (op.integer("antialias", 0) != 0) fail_unsupported("antialias");
    if (transform_ == "tf_crop_and_resize") fail_unsupported("tf_crop_and_resize");
    if (mode_ != "nearest") expect_real(x_);
    std::vector<size_t> every(x_.rank());
    std::iota(every.begin(), every.end(), size_t{0});
    const std::vector<size_t> axes = op.axes(op.node.inputs.size(), x_.rank()).value_or(every);
    if (op.has_input(3) && !op.sizes(3).empty()) {
      read_sizes(axes);
    } else {
      read_scales(axes);
    }
    for (const size_t axis : axes) {
      if (shape_[axis] == x_.shape[axis]) continue;
      if (op.tracer.is_positive(x_.shape[axis])) continue;
      const Dim has_source = less_equal(1, x_.shape[axis]);
      op.tracer.require(op.tracer.is_positive(shape_[axis]) ? has_source : either(has_source, equal(shape_[axis], 0)),
                        Rule::kAtLeast, fmt::format("needs something on axis {} to enlarge", axis),
                        {x_.size(axis), {1}});
    }
  }

  Value output() const {
    return op_.tracer.map(x_.type, shape_, [&](const Dims& i) { return sample(i, 0, {}, {}); });
  }

 private:
  void read_scales(const std::vector<size_t>& axes) {
    Dims scales;
    if (op_.has("scales")) {
      for (const float scale : op_.attribute<std::vector<float>>("scales")) scales.push_back(real_constant(scale));
    } else {
      const size_t input = op_.opset < 11 ? 1 : 2;
      expect_real(op_.input(input));
      scales = op_.elements(input);
    }
    if (scales.size() != axes.size()) fail("it has {} scales for {} axes", scales.size(), axes.size());
    for (size_t k = 0; k < axes.size(); ++k) {
      const size_t axis = axes[k];
      op_.tracer.require(real(RealOp::kLess, real_constant(0), scales[k]), Rule::kOther, "needs scales above 0", {});
      scales_[axis] = real_dim_expr(scales[k], DType::kF32);
      shape_[axis] = to_element(cast(as_real(x_.shape[axis]) * scales_[axis], DType::kI64)).value();
      if (shape_[axis].bounds().low < 0 && !op_.tracer.is_positive(shape_[axis])) shape_[axis] = max(shape_[axis], 0);
    }
  }

  void read_sizes(const std::vector<size_t>& axes) {
    const Dims& sizes = op_.sizes(3);
    if (sizes.size() != axes.size()) fail("it has {} sizes for {} axes", sizes.size(), axes.size());
    const std::string policy = op_.text("keep_aspect_ratio_policy", "stretch");
    std::optional<Expr> common;
    for (size_t k = 0; k < axes.size(); ++k) {
      const size_t axis = axes[k];
      shape_[axis] = sizes[k];
      if (!op_.tracer.is_positive(sizes[k])) {
        // Only an empty axis may stay empty.
        const bool has_source = op_.tracer.is_positive(x_.shape[axis]);
        op_.tracer.require_at_least(op_.input(3).operand(sizes[k]), {has_source ? 1 : min(x_.shape[axis], 1)},
                                    fmt::format("needs a positive size for axis {}", axis));
        if (has_source) op_.tracer.note_positive(sizes[k]);
      }
      Dim ratio;
      const bool whole = divide_exactly(sizes[k], x_.shape[axis], ratio) && ratio.is_constant();
      scales_[axis] = whole ? as_real(ratio) : as_real(sizes[k]) / as_real(x_.shape[axis]);
      common = common ? apply(policy == "not_larger" ? Op::kMin : Op::kMax, {*common, scales_[axis]}) : scales_[axis];
    }
    for (size_t k = 0; k < axes.size() && policy != "stretch"; ++k) {
      scales_[axes[k]] = *common;
      shape_[axes[k]] = max(to_element(cast(*common * as_real(x_.shape[axes[k]]) + 0.5, DType::kI64)).value(), 0);
    }
  }

  /// Where output position `i` lies on the input's axis.
  Expr coordinate(size_t axis, Dim i) const {
    const Expr& scale = scales_[axis];
    const Expr is_single = condition_expr(equal(shape_[axis], 1));
    Expr centred = (as_real(i) + 0.5) / scale + -0.5;
    if (transform_ == "half_pixel") return centred;
    if (transform_ == "asymmetric") return as_real(i) / scale;
    if (transform_ == "tf_half_pixel_for_nn") return (as_real(i) + 0.5) / scale;
    if (transform_ == "pytorch_half_pixel") return select(is_single, real_expr(0), centred);
    if (transform_ == "align_corners") {
      return as_real(i) * as_real(x_.shape[axis] - 1) / as_real(max(shape_[axis] - 1, 1));
    }
    if (transform_ != "half_pixel_symmetric") fail("it has the unknown coordinate mode '{}'", transform_);
    const Expr width = as_real(x_.shape[axis]);
    return width * 0.5 * (real_expr(1) - as_real(shape_[axis]) / (scale * width)) + centred;
  }

  Expr nearest(size_t axis, Dim i) const {
    const Expr& scale = scales_[axis];
    const auto factor = static_cast<int64_t>(scale->op == Op::kConstant ? std::min(scale->constant.real, 1e6) : 0);
    const bool repeats = transform_ == "asymmetric"
                             ? rounding_ == "floor" || rounding_.empty()
                             : transform_.ends_with("half_pixel") && rounding_.starts_with("round");
    if (repeats && factor >= 1 && scale == as_real(factor)) return dim_expr(floor_div(i, factor));

    const Expr at = coordinate(axis, i);
    const Expr down = apply(Op::kFloor, {at});
    const Expr up = apply(Op::kCeil, {at});
    if (rounding_ == "floor") return clamped(axis, down);
    if (rounding_ == "ceil") return clamped(axis, up);
    if (rounding_.empty()) return clamped(axis, select(apply(Op::kLess, {scale, real_expr(1)}), up, down));
    const Op tie = rounding_ == "round_prefer_floor" ? Op::kLessEqual : Op::kLess;
    return clamped(axis, select(apply(tie, {at - down, real_expr(0.5)}), down, up));
  }

  Expr clamped(size_t axis, const Expr& whole) const {
    return apply(Op::kMin,
                 {apply(Op::kMax, {cast(whole, DType::kI64), integer_expr(0)}), dim_expr(x_.shape[axis] - 1)});
  }

  std::vector<Tap> taps(size_t axis, Dim i) const {
    if (mode_ == "nearest") return {{nearest(axis, i), real_expr(1)}};
    const Expr at = coordinate(axis, i);
    const Expr base = apply(Op::kFloor, {at});
    const Expr fraction = at - base;
    if (mode_ == "linear")
      return {{clamped(axis, base), real_expr(1) - fraction}, {clamped(axis, base + 1.0), fraction}};

    const double a = op_.real("cubic_coeff_a", -0.75F);
    const bool drops_outside = op_.integer("exclude_outside", 0) != 0;
    std::vector<Tap> result;
    Expr total = real_expr(0);
    for (int k = -1; k <= 2; ++k) {
      const Expr d = k <= 0 ? fraction + -k : real_expr(k) - fraction;
      Expr weight =
          k == 0 || k == 1 ? (d * (a + 2) + -(a + 3)) * d * d + 1.0 : ((d * a + -5 * a) * d + 8 * a) * d + -4 * a;
      const Expr index = clamped(axis, base + k);
      if (drops_outside) weight = select(apply(Op::kEqual, {index, cast(base + k, DType::kI64)}), weight, real_expr(0));
      total = total + weight;
      result.push_back({index, weight});
    }
    for (Tap& tap : result) tap.weight = drops_outside ? tap.weight / total : tap.weight;
    return result;
  }

  /// Interpolates along `axis` and those after it; `offsets` has the taps chosen on the `axes` before.
  Expr sample(Dims i, size_t axis, std::vector<size_t> axes, const std::vector<Expr>& offsets) const {
    if (axis == i.size()) return x_.at(i, axes, offsets);
    if (scales_[axis] == real_expr(1)) return sample(i, axis + 1, axes, offsets);
    const std::vector<Tap> along = taps(axis, i[axis]);
    i[axis] = 0;
    axes.push_back(axis);
    std::optional<Expr> sum;
    for (const Tap& tap : along) {
      std::vector<Expr> chosen = offsets;
      chosen.push_back(tap.index);
      Expr term = sample(i, axis + 1, axes, chosen);
      if (along.size() > 1) term = term * cast(tap.weight, term->type);
      sum = sum ? *sum + term : term;
    }
    return *sum;
  }

  OpContext& op_;
  const Value& x_;
  std::string mode_;
  std::string transform_;
  std::string rounding_;  // empty before opset 11, which rounds down to enlarge and up to shrink
  Dims shape_;
  std::vector<Expr> scales_;
};

}  // namespace

void add_resize_operators(Registry& registry) {
  registry["Resize"] = registry["Upsample"] = [](OpContext& op) { return Outputs{Resize(op).output()}; };
}

}  // namespace pliant
