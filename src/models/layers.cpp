#include "models/layers.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "base/fail.h"

namespace pliant {

using Value = Layers::Value;

constexpr int64_t kOnnxFloat = 1;

const Tensor& Layers::find(const std::string& name) const {
  const auto found = checkpoint_.weights.find(name);
  if (found == checkpoint_.weights.end()) fail("the weight '{}' is missing", name);
  if (!is_float(found->second.type())) {
    fail("the weight '{}' is {}; quantised checkpoints are not supported", name, name_of(found->second.type()));
  }
  if (found->second.count() == 0) fail("the weight '{}' is empty ({})", name, to_string(found->second.shape()));
  return found->second;
}

const Shape& Layers::shape_of(const std::string& name, size_t rank) const {
  const Shape& shape = find(name).shape();
  if (shape.size() != rank) fail("the weight '{}' is {}, but must have {} axes", name, to_string(shape), rank);
  return shape;
}

Value Layers::parameter(const std::string& name, const Shape& shape) {
  const Tensor& stored = find(name);
  if (stored.shape() != shape) {
    fail("the weight '{}' is {}, but config.json and the other weights need it to be {}", name,
         to_string(stored.shape()), to_string(shape));
  }
  const Value value = weight(name, stored);
  return stored.type() == DType::kF32 ? value : op("Cast", {value}, {{"to", kOnnxFloat}});
}

void Layers::enter(const std::string& layer) {
  std::string scope = "/" + layer;
  for (size_t i = 0; i + 1 < scope.size(); ++i) {  // as PyTorch's exporter does: /layers.0/attn
    if (scope[i] == '.' && std::isdigit(static_cast<unsigned char>(scope[i + 1])) == 0) scope[i] = '/';
  }
  set_scope(std::move(scope));
}

Value Layers::linear(const Value& x, const std::string& layer, int64_t inputs, int64_t outputs, bool biased) {
  enter(layer);
  const Value product = op("MatMul", {x, transpose(parameter(layer + ".weight", {outputs, inputs}), {1, 0})});
  return biased ? add(product, parameter(layer + ".bias", {outputs})) : product;
}

Value Layers::convolution(const Value& x, const std::string& layer, int64_t channels,
                          const ConvolutionOptions& options) {
  const Shape shape = shape_of(layer + ".weight", 4);
  const int64_t groups = channels / shape[1];
  if (channels % shape[1] != 0 || shape[0] % groups != 0) {
    fail("the weight '{}.weight' is {}, but the layers before it give {} channels", layer, to_string(shape), channels);
  }
  enter(layer);
  std::vector<Value> inputs{x, parameter(layer + ".weight", shape)};
  if (has(layer + ".bias")) inputs.push_back(parameter(layer + ".bias", {shape[0]}));
  const int64_t rows = options.padding.value_or(shape[2] / 2 * options.dilation);
  const int64_t columns = options.padding.value_or(shape[3] / 2 * options.dilation);
  return op("Conv", std::move(inputs),
            {{"kernel_shape", Shape{shape[2], shape[3]}},
             {"strides", Shape(2, options.stride)},
             {"dilations", Shape(2, options.dilation)},
             {"pads", Shape{rows, columns, rows, columns}},
             {"group", groups}});
}

Value Layers::batch_norm(const Value& x, const std::string& layer, int64_t channels, double epsilon) {
  enter(layer);
  std::vector<Value> inputs{x};
  for (const char* part : {".weight", ".bias", ".running_mean", ".running_var"}) {
    inputs.push_back(parameter(layer + part, {channels}));
  }
  return op("BatchNormalization", std::move(inputs), {{"epsilon", static_cast<float>(epsilon)}});
}

Value Layers::positions(const Value& x, int64_t axis) {
  const Value count = gather(op("Shape", {x}), 0, integer(axis));
  return op("Cast", {op("Range", {integer(0), count, integer(1)})}, {{"to", kOnnxFloat}});
}

Value Layers::layer_norm(const Value& x, const std::string& layer, int64_t width, double epsilon) {
  enter(layer);
  return op("LayerNormalization", {x, parameter(layer + ".weight", {width}), parameter(layer + ".bias", {width})},
            {{"axis", int64_t{-1}}, {"epsilon", static_cast<float>(epsilon)}});
}

Value Layers::activation(const Value& x, const std::string& name) {
  if (name == "relu") return op("Relu", {x});
  if (name != "gelu") fail("the activation '{}' is not supported, only 'gelu' and 'relu'", name);
  const Value erf = op("Erf", {op("Div", {x, scalar(std::numbers::sqrt2_v<float>)})});
  return multiply(multiply(x, add(erf, scalar(1))), scalar(0.5F));
}

Value Layers::attention(const Value& q, const Value& k, const Value& v, size_t rank, int64_t head_size,
                        const Value& bias) {
  std::vector<int64_t> order(rank);
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[rank - 2], order[rank - 1]);
  const Value scaled = multiply(q, scalar(1 / std::sqrt(static_cast<float>(head_size))));
  Value scores = op("MatMul", {scaled, transpose(k, order)});
  if (!bias.empty()) scores = add(scores, bias);
  return op("MatMul", {op("Softmax", {scores}, {{"axis", int64_t{-1}}}), v});
}

Value Layers::projected_attention(const Value& queries, const Value& keys, const Value& values,
                                  const std::string& layer, int64_t width, int64_t heads, const std::string& output) {
  const int64_t inner = width_of(layer + ".q_proj");
  if (inner % heads != 0) {
    fail("the weight '{}.q_proj.weight' has {} rows, which do not divide into {} heads", layer, inner, heads);
  }
  const auto by_head = [&](const Value& x, const char* name) {
    const Value projected = linear(x, layer + name, width, inner);
    return transpose(reshape(projected, {0, 0, heads, inner / heads}), {0, 2, 1, 3});
  };
  const Value q = by_head(queries, ".q_proj");
  const Value k = by_head(keys, ".k_proj");
  const Value v = by_head(values, ".v_proj");
  enter(layer);
  const Value mixed = transpose(attention(q, k, v, 4, inner / heads), {0, 2, 1, 3});
  return linear(reshape(mixed, {0, 0, inner}), layer + "." + output, inner, width);
}

}  // namespace pliant
