#include "support/network.h"

#include <cmath>

#include "graph/model_data.h"
#include "ops/trace.h"
#include "passes/passes.h"
#include "support/tensors.h"

namespace pliant::testing {
namespace {

float keeping_variance(int64_t inputs) { return 1 / std::sqrt(static_cast<float>(inputs)); }

}  // namespace

std::string Network::random(const Shape& shape, float scale) { return constant(random_tensor(shape, seed_++, scale)); }

std::string Network::conv(const std::string& x, int64_t in, int64_t out, int64_t kernel, int64_t stride,
                          int64_t groups) {
  const std::string weights =
      random({out, in / groups, kernel, kernel}, keeping_variance(in / groups * kernel * kernel));
  return op("Conv", {x, weights, random({out}, 0.2F)},
            {{"strides", Ints(2, stride)}, {"pads", Ints(4, (kernel - 1) / 2)}, {"group", groups}});
}

std::string Network::linear(const std::string& x, int64_t in, int64_t out) {
  const std::string product = op("MatMul", {x, random({in, out}, keeping_variance(in))});
  return op("Add", {random({out}, 0.2F), product});
}

std::string Network::layer_norm(const std::string& x, int64_t width) {
  return op("LayerNormalization", {x, random({width}), random({width}, 0.2F)});
}

std::string Network::gelu(const std::string& x) {
  const std::string gate = op("Add", {op("Erf", {op("Div", {x, scalar(std::sqrt(2.0F))})}), scalar(1)});
  return op("Mul", {op("Mul", {x, gate}), scalar(0.5F)});
}

std::string Network::slice(const std::string& x, int64_t axis, int64_t start, int64_t end, int64_t step) {
  return op("Slice", {x, integers({start}), integers({end}), integers({axis}), integers({step})});
}

std::string Network::attention(const std::string& q, const std::string& k, const std::string& v, int64_t heads,
                               int64_t size, const std::string& bias) {
  const auto split = [&](const std::string& x, const Ints& order) {
    return transpose(reshape(x, {0, 0, heads, size}), order);
  };
  std::string scores =
      op("Mul", {op("MatMul", {split(q, {0, 2, 1, 3}), split(k, {0, 2, 3, 1})}), scalar(keeping_variance(size))});
  if (!bias.empty()) scores = op("Add", {scores, bias});
  const std::string mixed = op("MatMul", {op("Softmax", {scores}), split(v, {0, 2, 1, 3})});
  return reshape(transpose(mixed, {0, 2, 1, 3}), {0, 0, heads * size});
}

std::string Network::grid_attention(const std::string& x, int64_t height, int64_t width, int64_t heads, int64_t size) {
  const int64_t count = height * width;
  const std::string fused = reshape(linear(x, heads * size, 3 * heads * size), {0, count, 3, heads, size});
  const std::string qkv = reshape(transpose(fused, {2, 0, 3, 1, 4}), {3, -1, count, size});
  const auto part = [&](int64_t k) { return op("Gather", {qkv, integer(k)}); };
  const auto positions = [&](int64_t side, const std::string& equation, int64_t new_axis) {
    Ints differences;
    for (int64_t i = 0; i < side * side; ++i) differences.push_back(i / side - i % side + side - 1);
    const std::string pairs = op("Gather", {random({2 * side - 1, size}, keeping_variance(size)),
                                            constant(Tensor::of({side, side}, differences))});
    const std::string term =
        op("Einsum", {reshape(part(0), {-1, height, width, size}), pairs}, {{"equation", equation}});
    return op("Unsqueeze", {term, integers({new_axis})});
  };
  const std::string rows = positions(height, "bhwc,hkc->bhwk", 4);
  const std::string bias = reshape(op("Add", {rows, positions(width, "bhwc,wkc->bhwk", 3)}), {-1, count, count});
  const std::string scores =
      op("MatMul", {op("Mul", {part(0), scalar(keeping_variance(size))}), transpose(part(1), {0, 2, 1})});
  const std::string mixed = op("MatMul", {op("Softmax", {op("Add", {scores, bias})}), part(2)});
  const std::string joined = transpose(reshape(mixed, {-1, heads, height, width, size}), {0, 2, 3, 1, 4});
  return linear(reshape(joined, {0, 0, 0, heads * size}), heads * size, heads * size);
}

Model Network::model(const std::vector<std::string>& outputs) && {
  for (size_t i = 0; i < outputs.size(); ++i) output("y" + std::to_string(i), outputs[i]);
  auto data = std::make_shared<ModelData>();
  data->source = "a test";
  data->graphs.push_back(std::move(*this).finish());
  return Model(std::move(data));
}

Plan plan_of(const Model& model, bool half_precision, bool optimised) {
  Plan plan = trace(model.data()->graph(""), model.data()->dims, {.lower = true}).plan;
  if (optimised)
    optimise(plan, {.precision = {half_precision ? DType::kF16 : DType::kF32}, .launches_are_costly = true});
  return plan;
}

Tensors inputs_for(const Model& model, const std::vector<Shape>& shapes) {
  Tensors inputs;
  for (const Port& port : model.data()->graph("").inputs) {
    const Tensor values = random_tensor(shapes.at(inputs.size()), 1000 + static_cast<uint32_t>(inputs.size()));
    for (float& value : values.values<float>())
      value = is_float(port.type) ? value : std::floor(std::fmod(std::abs(value) * 8, 4.0F));
    inputs[port.name] = values.converted(port.type);
  }
  return inputs;
}

}  // namespace pliant::testing
