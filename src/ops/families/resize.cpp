#include <algorithm>
#include <numeric>

#include "ops/compose.h"
#include "ops/families/interpolate.h"
#include "ops/families/quantise.h"
#include "ops/invoke.h"
#include "ops/math.h"
#include "ops/registry.h"
#include "shape/real.h"

namespace pliant {
namespace {

using namespace math;

/// Coordinates are computed in fp32 and in ONNX Runtime's order, so that "nearest" picks the same pixel.
class Resize {
 public:
  explicit Resize(OpContext& op)
      : op_(op),
        x_(op.input(0)),
        mode_(op.text("mode", "nearest") == "bilinear" ? "linear" : choice(op, "mode", {"nearest", "linear", "cubic"})),
        transform_(op.opset < 11 ? "asymmetric"
                                 : choice(op, "coordinate_transformation_mode",
                                          {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                                           "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"})),
        rounding_(op.opset < 11
                      ? ""
                      : choice(op, "nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"})),
        shape_(x_.shape),
        scales_(x_.rank(), real_expr(1)),
        crops_(x_.rank(), {real_expr(0), real_expr(1)}) {
    std::vector<size_t> every(x_.rank());
    std::iota(every.begin(), every.end(), size_t{0});
    const std::vector<size_t> axes = op.axes(op.node.inputs.size(), x_.rank()).value_or(every);
    if (op.has_input(3) && !op.sizes(3).empty()) {
      read_sizes(axes);
    } else {
      read_scales(axes);
    }
    if (crops()) read_crops(axes);
    for (const size_t axis : axes) {
      if (scales_[axis] != real_expr(1) || crops_[axis] != std::pair(real_expr(0), real_expr(1)))
        moved_.push_back(axis);
      if (shape_[axis] == x_.shape[axis]) continue;
      if (op.tracer.is_positive(x_.shape[axis])) continue;
      const Dim has_source = less_equal(1, x_.shape[axis]);
      op.tracer.require(op.tracer.is_positive(shape_[axis]) ? has_source : either(has_source, equal(shape_[axis], 0)),
                        Rule::kAtLeast, fmt::format("needs something on axis {} to enlarge", axis),
                        {x_.size(axis), {1}});
    }
    std::ranges::sort(moved_);
  }

  Value output() const {
    if (mode_ == "nearest" || is_float(x_.type)) return resized(x_);
    if (size_of(x_.type) > 4 || x_.type == DType::kBool) fail_unsupported("interpolating {} tensors", name_of(x_.type));
    const DType wide = size_of(x_.type) > 2 ? DType::kF64 : DType::kF32;
    const Value result = resized(op_.tracer.map(wide, x_.shape, [&](const Dims& i) { return cast(x_.at(i), wide); }));
    return op_.tracer.map(x_.type, shape_,
                          [&](const Dims& i) { return quantised(result.at(i), integer_expr(0), x_.type); });
  }

 private:
  bool crops() const { return transform_ == "tf_crop_and_resize"; }
  bool drops_outside() const { return op_.integer("exclude_outside", 0) != 0; }
  double cubic_slope() const { return op_.real("cubic_coeff_a", -0.75F); }

  void read_crops(const std::vector<size_t>& axes) {
    const Value& roi = input_of_rank(op_, 1, 1);
    const int64_t count = std::ssize(axes);
    op_.tracer.require_equal(roi.size(0), {2 * count}, "needs a start and an end for each axis");
    for (int64_t k = 0; k < count; ++k) {
      crops_[axes[static_cast<size_t>(k)]] = {cast(roi.at({k}), DType::kF32), cast(roi.at({count + k}), DType::kF32)};
    }
  }

  /// With aligned corners, ONNX divides by the scaled size before it is rounded, and ONNX Runtime and PyTorch by the
  /// rounded size. Scales in a model were exported with the second in mind; of a caller's, nothing tells.
  void refuse_ambiguous_scale(size_t axis) const {
    const Expr is_whole = is_equal(as_real(x_.shape[axis]) * scales_[axis], as_real(shape_[axis]));
    if (!op_.tracer.decide(to_element(is_whole).value(), true)) {
      fail_unsupported("align_corners with given scales that make a fractional size; give it sizes instead");
    }
  }

  void read_scales(const std::vector<size_t>& axes) {
    Dims scales;
    bool caller_gives_them = false;
    if (op_.has("scales")) {
      for (const float scale : op_.attribute<std::vector<float>>("scales")) scales.push_back(real_constant(scale));
    } else {
      const size_t input = op_.opset < 11 ? 1 : 2;
      expect_real(op_.input(input));
      scales = op_.elements(input);
      caller_gives_them =
          op_.input(input).producer == nullptr && op_.tracer.find_weight(op_.input(input).name) == nullptr;
    }
    if (scales.size() != axes.size()) fail("it has {} scales for {} axes", scales.size(), axes.size());
    for (size_t k = 0; k < axes.size(); ++k) {
      const size_t axis = axes[k];
      op_.tracer.require(real(RealOp::kLess, real_constant(0), scales[k]), Rule::kOther, "needs scales above 0", {});
      scales_[axis] = real_dim_expr(scales[k], DType::kF32);
      shape_[axis] = to_element(cast(as_real(x_.shape[axis]) * scales_[axis], DType::kI64)).value();
      if (shape_[axis].bounds().low < 0 && !op_.tracer.is_positive(shape_[axis])) shape_[axis] = max(shape_[axis], 0);
      if (caller_gives_them && transform_ == "align_corners") refuse_ambiguous_scale(axis);
    }
  }

  void read_sizes(const std::vector<size_t>& axes) {
    const Dims& sizes = op_.sizes(3);
    if (sizes.size() != axes.size()) fail("it has {} sizes for {} axes", sizes.size(), axes.size());
    const std::string policy = choice(op_, "keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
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
    if (crops()) {
      const auto& [start, end] = crops_[axis];
      const Expr last = as_real(x_.shape[axis] - 1);
      return select(is_single, (start + end) * 0.5 * last,
                    start * last + as_real(i) * (end - start) * last / as_real(max(shape_[axis] - 1, 1)));
    }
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
    // As in ONNX Runtime, a tie that fp32 has missed by this little is still a tie.
    constexpr double kTieWidth = 1e-6;
    const Expr goes_down = rounding_ == "round_prefer_floor"
                               ? apply(Op::kLessEqual, {at - down, real_expr(0.5 + kTieWidth)})
                               : apply(Op::kLess, {at - down, real_expr(0.5 - kTieWidth)});
    return clamped(axis, select(goes_down, down, up));
  }

  Expr clamped(size_t axis, const Expr& whole) const {
    return clamp_index(as_integer(whole), dim_expr(x_.shape[axis]));
  }

  std::vector<Tap> taps(size_t axis, Dim i) const {
    if (mode_ == "nearest") return {{nearest(axis, i)}};
    const Expr at = coordinate(axis, i);
    if (mode_ == "linear") return with_edges_repeated(linear_taps(at), x_.shape[axis]);
    if (!drops_outside()) return with_edges_repeated(cubic_taps(at, cubic_slope()), x_.shape[axis]);
    std::vector<Tap> kept = with_zeros_outside(cubic_taps(at, cubic_slope()), x_.shape[axis]);
    Expr total = real_expr(0);
    for (const Tap& tap : kept) total = total + zero_unless(tap.counts, tap.weight.value());
    for (Tap& tap : kept) tap.weight = tap.weight.value() / total;
    return kept;
  }

  Value sampled(const Value& x, const std::vector<size_t>& axes) const {
    Dims shape = crops() ? x.shape : shape_;
    for (const size_t axis : axes) shape[axis] = shape_[axis];
    return op_.tracer.map(x.type, shape, [&](const Dims& i) {
      std::vector<std::vector<Tap>> along;
      along.reserve(axes.size());
      for (const size_t axis : axes) along.push_back(taps(axis, i[axis]));
      return interpolate(x, i, axes, along);
    });
  }

  /// To shrink without aliasing, the kernel is stretched over all the pixels that make one.
  Value filtered(const Value& x, size_t axis) const {
    Tracer& tracer = op_.tracer;
    const Expr shrink = smaller(scales_[axis], real_expr(1));
    const Expr support = real_expr(mode_ == "cubic" ? 2 : 1) / shrink;
    // An empty result has a scale of 0, and so a kernel without end.
    const Dim radius =
        select(equal(shape_[axis], 0), 1, max(to_element(as_integer(call(Op::kCeil, support))).value(), 1));
    const auto source = [&](Dim i, Dim tap) {
      return call(Op::kFloor, coordinate(axis, i)) + as_real(tap + 1 - radius);
    };
    const Value weights = tracer.map_rows(DType::kF32, {shape_[axis], radius * 2}, 1, true, [&](const Dims& i) {
      const Expr at = source(i[0], i[1]);
      const Expr distance = call(Op::kAbs, at - coordinate(axis, i[0])) * shrink;
      Expr weight =
          mode_ == "cubic" ? cubic_weight(distance, cubic_slope()) : larger(real_expr(1) - distance, real_expr(0));
      if (drops_outside()) weight = zero_unless(is_within(at, real_expr(0), as_real(x_.shape[axis] - 1)), weight);
      return weight / call(Op::kReduceSum, weight);
    });
    Dims shape = x.shape;
    shape[axis] = shape_[axis];
    const Value sums = tracer.map_rows(x.type, joined(shape, {radius * 2}), x.rank(), false, [&](const Dims& i) {
      const Tap tap{clamped(axis, source(i[axis], i.back())), weights.at({i[axis], i.back()})};
      return call(Op::kReduceSum, interpolate(x, slice_of(i, 0, x.rank()), {axis}, {{tap}}));
    });
    return reshape(tracer, sums, shape);
  }

  Value resized(Value x) const {
    const bool antialias = mode_ != "nearest" && op_.integer("antialias", 0) != 0;
    if (!antialias && !crops()) return sampled(x, moved_);
    // A crop may move every axis, which would be too many taps for one step.
    for (const size_t axis : moved_) x = antialias ? filtered(x, axis) : sampled(x, {axis});
    if (!crops()) return x;
    return op_.tracer.map(x.type, shape_, [&](const Dims& i) {
      Expr inside = condition_expr(1);
      for (const size_t axis : moved_) {
        inside = inside & is_within(coordinate(axis, i[axis]), real_expr(0), as_real(x_.shape[axis] - 1));
      }
      return select(inside, x.at(i), number(x.at(i), op_.real("extrapolation_value", 0)));
    });
  }

  OpContext& op_;
  const Value& x_;
  std::string mode_;
  std::string transform_;
  std::string rounding_;  // empty before opset 11, which rounds down to enlarge and up to shrink
  Dims shape_;
  std::vector<Expr> scales_;
  std::vector<std::pair<Expr, Expr>> crops_;  // start and end, as fractions of the axis
  std::vector<size_t> moved_;                 // the axes that change
};

}  // namespace

void add_resize_operators(Registry& registry) {
  registry["Resize"] = registry["Upsample"] = [](OpContext& op) { return Outputs{Resize(op).output()}; };
}

}  // namespace pliant
