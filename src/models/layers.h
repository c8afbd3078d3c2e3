#pragma once

#include <optional>
#include <string>
#include <vector>

#include "formats/checkpoint.h"
#include "graph/builder.h"

namespace pliant {

struct ConvolutionOptions {
  int64_t stride = 1;
  int64_t dilation = 1;
  /// On every side. By default, what keeps the size at stride 1.
  std::optional<int64_t> padding;
};

/// Writes PyTorch's common layers as ONNX operators over a checkpoint's weights, which are not copied. A layer is
/// known by its name in the checkpoint, and its nodes are named after it. A missing or misshapen weight is an error.
class Layers : public GraphBuilder {
 public:
  using Value = std::string;

  Layers(std::string graph, const Checkpoint& checkpoint) : GraphBuilder(std::move(graph)), checkpoint_(checkpoint) {}

  const Config& config() const { return checkpoint_.config; }
  bool has(const std::string& name) const { return checkpoint_.weights.contains(name); }
  /// The shape of a weight, which must have `rank` axes.
  const Shape& shape_of(const std::string& name, size_t rank) const;
  /// The number of outputs of a linear layer.
  int64_t width_of(const std::string& layer) const { return shape_of(layer + ".weight", 2)[0]; }
  /// A weight as float32.
  Value parameter(const std::string& name, const Shape& shape);
  /// Names the next nodes after `layer`.
  void enter(const std::string& layer);

  Value linear(const Value& x, const std::string& layer, int64_t inputs, int64_t outputs, bool biased = true);
  /// The number of output channels of a convolution.
  int64_t filters_of(const std::string& layer) const { return shape_of(layer + ".weight", 4)[0]; }
  /// Over a map of `channels`. The weights give the kernel, the groups and whether there is a bias.
  Value convolution(const Value& x, const std::string& layer, int64_t channels, const ConvolutionOptions& options = {});
  Value batch_norm(const Value& x, const std::string& layer, int64_t channels, double epsilon);
  /// Over the last axis.
  Value layer_norm(const Value& x, const std::string& layer, int64_t width, double epsilon);
  /// `name` is one of transformers' `hidden_act` settings.
  Value activation(const Value& x, const std::string& name);
  /// softmax(q k' / sqrt(head_size) + bias) v, over [..., tokens, head_size].
  Value attention(const Value& q, const Value& k, const Value& v, size_t rank, int64_t head_size,
                  const Value& bias = "");
  /// Attention by heads over [batch, tokens, width], with the layers q_proj, k_proj, v_proj and `output` inside
  /// `layer`.
  Value projected_attention(const Value& queries, const Value& keys, const Value& values, const std::string& layer,
                            int64_t width, int64_t heads, const std::string& output = "out_proj");

  Value add(const Value& a, const Value& b) { return op("Add", {a, b}); }
  Value multiply(const Value& a, const Value& b) { return op("Mul", {a, b}); }
  /// A size of 0 keeps that axis of `x`.
  Value reshape(const Value& x, const Shape& shape) { return op("Reshape", {x, integers(shape)}); }
  Value transpose(const Value& x, std::vector<int64_t> order) {
    return op("Transpose", {x}, {{"perm", std::move(order)}});
  }
  Value slice(const Value& x, int64_t axis, int64_t begin, int64_t end) {
    return op("Slice", {x, integers({begin}), integers({end}), integers({axis})});
  }
  Value gather(const Value& x, int64_t axis, const Value& indices) {
    return op("Gather", {x, indices}, {{"axis", axis}});
  }
  /// The size of one axis, as a tensor of one element.
  Value size(const Value& x, int64_t axis) { return op("Shape", {x}, {{"start", axis}, {"end", axis + 1}}); }
  /// 0, 1, 2 ... in float32, as many as an axis of `x` is long.
  Value positions(const Value& x, int64_t axis);
  Value concat(std::vector<Value> parts, int64_t axis) { return op("Concat", std::move(parts), {{"axis", axis}}); }

 private:
  const Tensor& find(const std::string& name) const;

  const Checkpoint& checkpoint_;
};

}  // namespace pliant
