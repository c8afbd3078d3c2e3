#include <array>
#include <numeric>

#include "ops/compose.h"
#include "ops/families/window.h"
#include "ops/invoke.h"
#include "ops/math.h"
#include "ops/registry.h"

namespace pliant {
namespace {

using namespace math;

/// The statistics of the row that `x` lies in.
struct Moments {
  Moments(const Expr& x, Dim length, float epsilon, bool centre) {
    const Expr count = cast(dim_expr(length), x->type);
    mean = centre ? apply(Op::kReduceSum, {x}) / count : constant_like(x, 0);
    const Expr deviation = x - mean;
    variance = apply(Op::kReduceSum, {deviation * deviation}) / count;
    inverse_deviation = constant_like(x, 1) / apply(Op::kSqrt, {variance + epsilon});
    normalised = deviation * inverse_deviation;
  }

  Expr mean;
  Expr variance;
  Expr inverse_deviation;
  Expr normalised;
};

/// One `part` of the moments of `x`, taken over its axes from `axis` on.
Value moment(OpContext& op, const Value& x, size_t axis, Expr Moments::*part, bool centre = true) {
  expect_real(x);
  const Dims outer = slice_of(x.shape, 0, axis);
  const Value rows = reshape(op.tracer, x, joined(outer, {product(slice_of(x.shape, axis, x.rank()))}));
  const bool whole = part == &Moments::normalised;
  const Value result = op.tracer.map_rows(
      whole ? x.type : compute_type(x.type), rows.shape, axis, whole,
      [&](const Dims& i) { return Moments(rows.at(i), rows.shape.back(), op.real("epsilon", 1e-5F), centre).*part; });
  return reshape(op.tracer, result, whole ? x.shape : joined(outer, Dims(x.rank() - axis, 1)));
}

Outputs layer_norm(OpContext& op, bool centre) {
  const Value& x = op.input(0);
  const size_t axis = op.axis(-1, x.rank());
  for (size_t input = 1; input <= 2; ++input) {
    if (input == 2 && !op.has_input(input)) continue;
    const Value& weight = op.input(input);
    if (weight.rank() > x.rank()) fail("'{}' has more axes than what it scales", weight.name);
    for (size_t k = 0; k < weight.rank(); ++k) {
      if (weight.shape[k] == 1) continue;
      op.tracer.require_equal(x.size(x.rank() - weight.rank() + k), weight.size(k),
                              "normalises rows that must be as long as its weights");
    }
  }
  const Value normalised = moment(op, x, axis, &Moments::normalised, centre);
  Outputs outputs{op.tracer.map(x.type, x.shape, [&](const Dims& i) {
    const Expr scaled = normalised.at(i) * op.input(1).broadcast_at(i, x.shape);
    return op.has_input(2) ? scaled + op.input(2).broadcast_at(i, x.shape) : scaled;
  })};
  if (op.node.outputs.size() > 1) {
    outputs.push_back(moment(op, x, axis, &Moments::mean));
    outputs.push_back(moment(op, x, axis, &Moments::inverse_deviation));
  }
  return outputs;
}

void require_one_each(OpContext& op, const Operand& count) {
  for (size_t input = 1; input < op.node.inputs.size(); ++input) {
    if (op.input(input).rank() != 1) fail("'{}' has {} axes, not 1", op.input(input).name, op.input(input).rank());
    op.tracer.require_equal(count, op.input(input).size(0), "needs as many channels as it has weights");
  }
}

/// x * scale[k] + shift[k], where k is the channel divided by `channels_each`.
Value per_channel(Tracer& tracer, const Value& x, const Value& scale, const Value& shift, Dim channels_each = 1) {
  return tracer.map(x.type, x.shape, [&](const Dims& i) {
    const Dims k{floor_div(i[1], channels_each)};
    return x.at(i) * cast(scale.at(k), compute_type(x.type)) + cast(shift.at(k), compute_type(x.type));
  });
}

/// The mean and the variance of each channel over the batch in hand.
std::array<Value, 2> batch_statistics(OpContext& op, const Value& x) {
  std::vector<size_t> others(x.rank());
  std::iota(others.begin(), others.end(), size_t{0});
  others.erase(others.begin() + 1);
  const Value rows = as_rows(op.tracer, x, others);
  const auto statistic = [&](Expr Moments::*part) {
    const Value result = op.tracer.map_rows(compute_type(x.type), rows.shape, 1, false, [&](const Dims& i) {
      return Moments(rows.at(i), rows.shape[1], 0, true).*part;
    });
    return reshape(op.tracer, result, {x.shape[1]});
  };
  return {statistic(&Moments::mean), statistic(&Moments::variance)};
}

/// Training mode is how PyTorch's exporter standardises a convolution's weights.
Outputs batch_norm(OpContext& op) {
  const Value& x = op.input(0, 2);
  expect_real(x);
  require_one_each(op, x.size(1));
  const bool trains = op.opset < 14 ? wants_output(op, 1) : op.integer("training_mode", 0) != 0;
  const std::array<Value, 2> statistics = trains ? batch_statistics(op, x) : std::array{op.input(3), op.input(4)};
  const DType type = compute_type(x.type);
  const auto at = [&](const Value& weight, const Dims& i) { return cast(weight.at(i), type); };
  const Value scale = op.tracer.map(type, op.input(1).shape, [&](const Dims& i) {
    return at(op.input(1), i) / apply(Op::kSqrt, {at(statistics[1], i) + op.real("epsilon", 1e-5F)});
  });
  const Value shift = op.tracer.map(
      type, scale.shape, [&](const Dims& i) { return at(op.input(2), i) - at(statistics[0], i) * scale.at(i); });
  Outputs outputs{per_channel(op.tracer, x, scale, shift)};
  const double momentum = op.real("momentum", 0.9F);
  for (size_t k = 0; k < 2 && trains; ++k) {
    const Value& running = op.input(3 + k);
    outputs.push_back(op.tracer.map(running.type, scale.shape, [&](const Dims& i) {
      return cast(at(running, i) * momentum + statistics.at(k).at(i) * (1 - momentum), compute_type(running.type));
    }));
  }
  return outputs;
}

Outputs instance_norm(OpContext& op) {
  const Value& x = op.input(0, 3);
  require_one_each(op, x.size(1));
  return {per_channel(op.tracer, moment(op, x, 2, &Moments::normalised), op.input(1), op.input(2))};
}

Outputs group_norm(OpContext& op) {
  const Value& x = op.input(0, 2);
  const int64_t groups = op.attribute<int64_t>("num_groups");
  if (groups < 1) fail("it has {} groups", groups);
  op.tracer.require(equal(mod(x.shape[1], groups), 0), Rule::kDivides,
                    "needs channels that are a multiple of its groups", {x.size(1), {groups}});
  const Dim channels_each = floor_div(x.shape[1], groups);
  const bool weights_by_group = op.opset < 21;
  require_one_each(op, weights_by_group ? Operand{groups} : x.size(1));
  const Value grouped =
      reshape(op.tracer, x, joined({x.shape[0], groups, channels_each}, slice_of(x.shape, 2, x.rank())));
  const Value normalised = reshape(op.tracer, moment(op, grouped, 2, &Moments::normalised), x.shape);
  return {per_channel(op.tracer, normalised, op.input(1), op.input(2), weights_by_group ? channels_each : 1)};
}

Outputs mean_variance_norm(OpContext& op) {
  const Value& x = op.input(0);
  expect_real(x);
  const Attributes axes{{"axes", op.integers("axes", {0, 2, 3})}};
  const Value deviation = invoke(op, "Sub", {x, invoke(op, "ReduceMean", {x}, axes)});
  const Value variance = invoke(op, "ReduceMean", {invoke(op, "Mul", {deviation, deviation})}, axes);
  return {op.tracer.map(x.type, x.shape, [&](const Dims& i) {
    return deviation.at(i) / (call(Op::kSqrt, variance.broadcast_at(i, x.shape)) + op.real("epsilon", 1e-9F));
  })};
}

Outputs lp_norm(OpContext& op) {
  const Value& x = op.input(0);
  expect_real(x);
  const auto p = static_cast<double>(positive_attribute(op, "p", 2));
  return {op.tracer.map_rows(x.type, x.shape, op.axis(-1, x.rank()), true, [&](const Dims& i) {
    const Expr norm = magnitude_power(call(Op::kReduceSum, magnitude_power(x.at(i), p)), 1 / p);
    return zero_unless(cast(norm, DType::kBool), x.at(i) / norm);
  })};
}

Outputs local_response_norm(OpContext& op) {
  const Value& x = op.input(0, 2);
  expect_real(x);
  const int64_t size = positive_attribute(op, "size");
  const Value squares = combine_taps(op.tracer, x.type, x.shape, {size}, Op::kReduceSum, [&](Dims i, const Dims& tap) {
    i[1] = i[1] + tap[0] - (size - 1) / 2;
    return magnitude_power(x.at(i, both(less_equal(0, i[1]), less(i[1], x.shape[1]))), 2);
  });
  return {op.tracer.map(x.type, x.shape, [&](const Dims& i) {
    const Expr base = squares.at(i) * (op.real("alpha", 1e-4F) / static_cast<double>(size)) + op.real("bias", 1);
    return x.at(i) * call(Op::kPow, base, number(base, -op.real("beta", 0.75F)));
  })};
}

}  // namespace

void add_norm_operators(Registry& registry) {
  registry["LayerNormalization"] = [](OpContext& op) { return layer_norm(op, true); };
  registry["RMSNormalization"] = [](OpContext& op) { return layer_norm(op, false); };
  registry["BatchNormalization"] = batch_norm;
  registry["InstanceNormalization"] = instance_norm;
  registry["GroupNormalization"] = group_norm;
  registry["MeanVarianceNormalization"] = mean_variance_norm;
  registry["LpNormalization"] = lp_norm;
  registry["LRN"] = local_response_norm;
}

}  // namespace pliant
