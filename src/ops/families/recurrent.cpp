#include <algorithm>

#include "base/letter_case.h"
#include "ops/compose.h"
#include "ops/math.h"
#include "ops/registry.h"
#include "ops/routines.h"

// RNN, GRU and LSTM. One product projects the inputs of all steps, and a Recurrence does the rest.
namespace pliant {
namespace {

using Activation = Recurrence::Activation;

struct KnownActivation {
  std::string_view name;
  /// With the defaults of ONNX's operator of that name.
  Activation activation;
  int parameters = 0;
};

constexpr std::array<KnownActivation, 11> kActivations{{{"relu", {Activation::kRelu}},
                                                        {"tanh", {Activation::kTanh}},
                                                        {"sigmoid", {Activation::kSigmoid}},
                                                        {"affine", {Activation::kAffine, 1, 0}, 2},
                                                        {"leakyrelu", {Activation::kLeakyRelu, 0.01F}, 1},
                                                        {"thresholdedrelu", {Activation::kThresholdedRelu, 1}, 1},
                                                        {"scaledtanh", {Activation::kScaledTanh, 1, 1}, 2},
                                                        {"hardsigmoid", {Activation::kHardSigmoid, 0.2F, 0.5F}, 2},
                                                        {"elu", {Activation::kElu, 1}, 1},
                                                        {"softsign", {Activation::kSoftsign}},
                                                        {"softplus", {Activation::kSoftplus}}}};

/// Each takes the next alpha and beta only if it has a use for them.
std::vector<Activation> activations_of(const OpContext& op, const std::vector<std::string>& names) {
  const auto reals = [&](std::string_view name) {
    return op.has(name) ? op.attribute<std::vector<float>>(name) : std::vector<float>();
  };
  const std::vector<float> alphas = reals("activation_alpha"), betas = reals("activation_beta");
  auto alpha = alphas.begin(), beta = betas.begin();
  std::vector<Activation> activations;
  for (const std::string& name : names) {
    const auto known = std::ranges::find_if(
        kActivations, [&](const KnownActivation& candidate) { return lower_case(name) == candidate.name; });
    if (known == kActivations.end()) fail_unsupported("the activation '{}'", name);
    Activation& activation = activations.emplace_back(known->activation);
    if (known->parameters >= 1 && alpha != alphas.end()) activation.alpha = *alpha++;
    if (known->parameters >= 2 && beta != betas.end()) activation.beta = *beta++;
  }
  return activations;
}

Recurrence recurrence_of(const OpContext& op, Recurrence::Cell cell, const std::vector<std::string>& defaults) {
  const std::string direction = op.text("direction", "forward");
  if (direction != "forward" && direction != "reverse" && direction != "bidirectional")
    fail("its direction is '{}', not 'forward', 'reverse' or 'bidirectional'", direction);
  Recurrence recurrence{cell, {{direction == "reverse"}}, op.real("clip", std::numeric_limits<float>::infinity())};
  if (direction == "bidirectional") recurrence.directions.push_back({true});
  if (!(recurrence.clip > 0)) fail("its clip is {}, and must be above 0", recurrence.clip);

  const bool is_given = op.has("activations");
  const std::vector<Activation> activations =
      activations_of(op, is_given ? op.attribute<std::vector<std::string>>("activations") : defaults);
  const size_t needed = defaults.size() * recurrence.directions.size();
  // ONNX's own default for RNN lists two, whatever the direction.
  if (is_given && activations.size() != needed && activations.size() != 2 * defaults.size())
    fail("it lists {} activations, where {} are needed", activations.size(), needed);
  for (size_t k = 0; k < needed; ++k)
    recurrence.directions[k / defaults.size()].activations[k % defaults.size()] = activations[k % activations.size()];
  return recurrence;
}

void require_shape(OpContext& op, size_t input, const Dims& shape, std::string_view what) {
  if (!op.has_input(input)) return;
  const Value& value = op.input(input);
  if (value.rank() != shape.size()) fail("its {} have {} axes, not {}", what, value.rank(), shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis)
    op.tracer.require_equal(value.size(axis), {shape[axis]},
                            fmt::format("needs {} that fit it on axis {}", what, axis));
}

Outputs recur(OpContext& op, const Recurrence& recurrence) {
  enum Input : size_t { kX, kW, kR, kBiases, kLengths, kHidden, kCell, kPeepholes };
  Tracer& tracer = op.tracer;
  const bool batch_is_first = op.integer("layout", 0) != 0;
  const auto in_layout = [&](Dim first, Dim second, Dim last) {
    return batch_is_first ? Dims{second, first, last} : Dims{first, second, last};
  };
  if (op.input(kX).rank() != 3) fail("its input has {} axes, not 3", op.input(kX).rank());
  expect_real(op.input(kX));
  const Value x = batch_is_first ? transpose(tracer, op.input(kX), {1, 0, 2}) : op.input(kX);
  const Dim steps = x.shape[0], batch = x.shape[1], directions = std::ssize(recurrence.directions);
  const Dim size = op.has("hidden_size") ? op.attribute<int64_t>("hidden_size") : op.input(kR, 1).shape.back();
  const Dim sums = size * recurrence.gates();
  const Dim width = op.input(kW, 1).shape.back();
  require_shape(op, kW, {directions, sums, width}, "weights");
  tracer.require_equal(op.input(kX).size(2), {width}, "needs as many features as its weights have");
  require_shape(op, kR, {directions, sums, size}, "recurrent weights");
  require_shape(op, kBiases, {directions, 2 * sums}, "biases");
  require_shape(op, kLengths, {batch}, "lengths");
  for (const Input state : {kHidden, kCell})
    require_shape(op, state, in_layout(directions, batch, size), "first states");
  require_shape(op, kPeepholes, {directions, 3 * size}, "peepholes");
  for (const Input input : {kW, kR, kBiases, kHidden, kCell, kPeepholes}) {
    if (op.has_input(input)) expect_same_type(op.input(kX), op.input(input));
  }

  const DType type = compute_type(x.type);
  const auto or_zero = [&](Input input, const Dims& i) {
    return op.has_input(input) ? op.input(input).at(i) : constant_expr(type, {});
  };
  const Value weights = swap_last_axes(tracer, reshape(tracer, op.input(kW), {directions * sums, width}));
  const Value projected = reshape(tracer, matmul(tracer, x, weights), {steps, batch, directions, sums});
  const std::vector operands{
      tracer.map(type, projected.shape,
                 [&](const Dims& i) {
                   return projected.at(i) + or_zero(kBiases, {i[2], i[3]});
                 }),
      converted(tracer, op.input(kR), type),
      tracer.map(type, {directions, sums},
                 [&](const Dims& i) {
                   return or_zero(kBiases, {i[0], sums + i[1]});
                 }),
      tracer.map(DType::kI64, {batch},
                 [&](const Dims& i) {
                   return op.has_input(kLengths)
                              ? math::checked_position(cast(op.input(kLengths).at(i), DType::kI64), steps + 1)
                              : dim_expr(steps);
                 }),
      tracer.map(type, {2, directions, batch, size},
                 [&](const Dims& i) {
                   const Dims at = in_layout(i[1], i[2], i[3]);
                   return select(condition_expr(equal(i[0], 0)), or_zero(kHidden, at), or_zero(kCell, at));
                 }),
      tracer.map(type, {directions, 3 * size}, [&](const Dims& i) { return or_zero(kPeepholes, i); })};
  const std::vector<Value> results =
      run_routine(tracer, recurrence, operands, {{type, {steps, directions, batch, size}}, {type, operands[4].shape}});

  Outputs outputs{converted(tracer, batch_is_first ? transpose(tracer, results[0], {2, 0, 1, 3}) : results[0], x.type)};
  for (int64_t part = 0; part < (recurrence.gates() == 4 ? 2 : 1); ++part) {
    outputs.push_back(tracer.map(x.type, in_layout(directions, batch, size), [&](const Dims& i) {
      return results[1].at(joined({part}, in_layout(i[0], i[1], i[2])));
    }));
  }
  return outputs;
}

}  // namespace

void add_recurrent_operators(Registry& registry) {
  registry["RNN"] = [](OpContext& op) { return recur(op, recurrence_of(op, Recurrence::kPlain, {"Tanh"})); };
  registry["GRU"] = [](OpContext& op) {
    const auto cell = op.integer("linear_before_reset", 0) != 0 ? Recurrence::kGruResetAfterProduct : Recurrence::kGru;
    return recur(op, recurrence_of(op, cell, {"Sigmoid", "Tanh"}));
  };
  registry["LSTM"] = [](OpContext& op) {
    const auto cell = op.integer("input_forget", 0) != 0 ? Recurrence::kLstmCoupledGates : Recurrence::kLstm;
    return recur(op, recurrence_of(op, cell, {"Sigmoid", "Tanh", "Tanh"}));
  };
}

}  // namespace pliant
