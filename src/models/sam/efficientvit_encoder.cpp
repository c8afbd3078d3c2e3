#include <cmath>
#include <numbers>

#include "base/fail.h"
#include "models/sam/parts.h"

namespace pliant::sam {
namespace {

using Value = Layers::Value;

constexpr const char* kStages = "image_encoder.backbone.stages";
constexpr double kNormEpsilon = 1e-6;
constexpr float kAttentionEpsilon = 1e-15F;
constexpr int64_t kMostStages = 8;
/// Every stage halves the picture, and each model's input is sized so that the last one is this wide.
constexpr int64_t kDeepestSide = 16;

/// [batch, channels, side, side]
struct FeatureMap {
  Value value;
  int64_t channels;
  int64_t side;
};

/// EfficientViT's backbone (Cai et al., 2023) and SAM's neck for it. A block's kind is told by its layers' names.
class Encoder {
 public:
  Encoder(const Checkpoint& checkpoint, const Design& design)
      : net_("encoder", checkpoint), weights_(checkpoint.weights), grid_(design.grid) {}

  Graph build() && {
    const int64_t count = list_length(weights_, kStages);
    if (count > kMostStages) fail("expected an EfficientViT of at most {} stages, but found {}", kMostStages, count);
    const int64_t size = kDeepestSide << count;
    FeatureMap x{net_.input("pixel_values", DType::kF32, {"batch", 3, size, size}), 3, size};
    std::vector<FeatureMap> stages;
    for (int64_t stage = 0; stage < count; ++stage) {
      const std::string blocks = fmt::format("{}.{}.op_list", kStages, stage);
      x = stage == 0 ? gelu(unit(x, blocks + ".0", 2)) : convolutions(x, blocks + ".0.main", 2);
      x = residual_blocks(x, blocks, 1);
      stages.push_back(x);
    }
    net_.output("image_embeddings", neck(stages));
    return std::move(net_).finish();
  }

 private:
  /// The number of groups follows from the weight.
  FeatureMap convolve(const FeatureMap& x, const std::string& layer, int64_t stride, bool biased) {
    const Shape& shape = net_.shape_of(layer + ".weight", 4);
    if (x.channels % shape[1] != 0 || shape[0] % (x.channels / shape[1]) != 0 || shape[2] % 2 == 0) {
      fail("the weight '{}.weight' is {}, which is no convolution of odd size over the {} channels before it", layer,
           to_string(shape), x.channels);
    }
    const int64_t kernel = shape[2];
    net_.enter(layer);
    std::vector<Value> inputs{x.value, net_.parameter(layer + ".weight", {shape[0], shape[1], kernel, kernel})};
    if (biased) inputs.push_back(net_.parameter(layer + ".bias", {shape[0]}));
    const Value y = net_.op("Conv", inputs,
                            {{"kernel_shape", Shape{kernel, kernel}},
                             {"strides", Shape{stride, stride}},
                             {"pads", Shape(4, kernel / 2)},
                             {"group", x.channels / shape[1]}});
    return {y, shape[0], x.side / stride};
  }

  /// A convolution with either a bias or a batch norm.
  FeatureMap unit(const FeatureMap& x, const std::string& layer, int64_t stride = 1) {
    const bool normed = net_.has(layer + ".norm.weight") || net_.has(layer + ".norm.bias");
    FeatureMap y = convolve(x, layer + ".conv", stride, !normed || net_.has(layer + ".conv.bias"));
    if (!normed) return y;
    std::vector<Value> inputs{y.value};
    for (const char* part : {"weight", "bias", "running_mean", "running_var"}) {
      inputs.push_back(net_.parameter(fmt::format("{}.norm.{}", layer, part), {y.channels}));
    }
    net_.enter(layer + ".norm");
    y.value = net_.op("BatchNormalization", inputs, {{"epsilon", static_cast<float>(kNormEpsilon)}});
    return y;
  }

  /// In its tanh form.
  FeatureMap gelu(FeatureMap map) {
    const Value x = map.value;
    const Value cubic = net_.add(x, net_.multiply(net_.scalar(0.044715F), net_.multiply(x, net_.multiply(x, x))));
    const Value tanh = net_.op("Tanh", {net_.multiply(net_.scalar(std::sqrt(2 / std::numbers::pi_v<float>)), cubic)});
    map.value = net_.multiply(net_.scalar(0.5F), net_.multiply(x, net_.add(net_.scalar(1), tanh)));
    return map;
  }

  /// A plain, a fused or a depthwise inverted bottleneck, without its shortcut.
  FeatureMap convolutions(const FeatureMap& x, const std::string& block, int64_t stride = 1) {
    if (net_.has(block + ".conv1.conv.weight")) return unit(gelu(unit(x, block + ".conv1", stride)), block + ".conv2");
    if (net_.has(block + ".spatial_conv.conv.weight")) {
      return unit(gelu(unit(x, block + ".spatial_conv", stride)), block + ".point_conv");
    }
    const FeatureMap wide = gelu(unit(x, block + ".inverted_conv"));
    return unit(gelu(unit(wide, block + ".depth_conv", stride)), block + ".point_conv");
  }

  FeatureMap sum(const FeatureMap& x, const FeatureMap& y, const std::string& block) {
    if (x.channels != y.channels) fail("'{}' gives {} channels, but must give {}", block, y.channels, x.channels);
    net_.enter(block);
    return {net_.add(x.value, y.value), x.channels, x.side};
  }

  FeatureMap residual_blocks(FeatureMap x, const std::string& list, int64_t first) {
    for (int64_t i = first; i < list_length(weights_, list); ++i) {
      std::string block = fmt::format("{}.{}", list, i);
      if (net_.has(block + ".context_module.main.qkv.conv.weight")) {
        x = sum(x, linear_attention(x, block + ".context_module.main"), block + ".context_module");
        block += ".local_module";
      }
      x = sum(x, convolutions(x, block + ".main"), block);
    }
    return x;
  }

  /// relu(q) (relu(k)' v), divided by the same product for a v of ones. Heads of a second scale come from q, k and v
  /// mixed with their neighbours.
  FeatureMap linear_attention(const FeatureMap& x, const std::string& layer) {
    const int64_t head_size = net_.shape_of(layer + ".aggreg.0.1.weight", 4)[1];
    const FeatureMap qkv = convolve(x, layer + ".qkv.conv", 1, false);
    const FeatureMap mixed = convolve(convolve(qkv, layer + ".aggreg.0.0", 1, false), layer + ".aggreg.0.1", 1, false);
    if (qkv.channels % (3 * head_size) != 0 || mixed.channels != qkv.channels) {
      fail("'{}' makes {} and {} channels, which are not q, k and v for heads of {}", layer, qkv.channels,
           mixed.channels, head_size);
    }
    const int64_t heads = 2 * qkv.channels / (3 * head_size);
    net_.enter(layer);
    const Value both =
        net_.reshape(net_.concat({qkv.value, mixed.value}, 1), {0, heads, 3 * head_size, x.side * x.side});
    const Value tokens = net_.transpose(both, {0, 1, 3, 2});
    const auto part = [&](int64_t index) { return net_.slice(tokens, 3, index * head_size, (index + 1) * head_size); };
    const Value q = net_.op("Relu", {part(0)});
    const Value k = net_.op("Relu", {part(1)});
    const Value v = net_.op("Pad", {part(2), net_.integers({0, 0, 0, 0, 0, 0, 0, 1}), net_.scalar(1)});
    const Value sums = net_.op("MatMul", {q, net_.op("MatMul", {net_.transpose(k, {0, 1, 3, 2}), v})});
    const Value total = net_.add(net_.slice(sums, 3, head_size, head_size + 1), net_.scalar(kAttentionEpsilon));
    const Value means = net_.transpose(net_.op("Div", {net_.slice(sums, 3, 0, head_size), total}), {0, 1, 3, 2});
    return unit({net_.reshape(means, {0, heads * head_size, x.side, x.side}), heads * head_size, x.side},
                layer + ".proj");
  }

  FeatureMap enlarged(const FeatureMap& x) {
    if (x.side == grid_) return x;
    const float scale = static_cast<float>(grid_) / static_cast<float>(x.side);
    const Value scales = net_.constant(Tensor::of<float>({4}, {1, 1, scale, scale}));
    return {net_.op("Resize", {x.value, "", scales}, {{"mode", std::string("cubic")}}), x.channels, grid_};
  }

  /// Joins the last stages, the deepest first.
  Value neck(const std::vector<FeatureMap>& stages) {
    const std::string inputs = "image_encoder.neck.input_ops";
    const auto input = [&](int64_t index) {
      return enlarged(unit(stages[stages.size() - 1 - index], fmt::format("{}.{}.op_list.0", inputs, index)));
    };
    const int64_t count = list_length(weights_, inputs);
    if (count < 1 || count > std::ssize(stages)) {
      fail("expected 1 to {} layers under '{}', one for each of the last stages, but found {}", stages.size(), inputs,
           count);
    }
    FeatureMap x = input(0);
    for (int64_t i = 1; i < count; ++i) x = sum(x, input(i), fmt::format("{}.{}", inputs, i));
    x = unit(residual_blocks(x, "image_encoder.neck.middle.op_list", 0), "image_encoder.neck.output_ops.0.op_list.0");
    const Value tokens = net_.transpose(x.value, {0, 2, 3, 1});
    return net_.transpose(net_.layer_norm(tokens, "image_encoder.norm", x.channels, kNormEpsilon), {0, 3, 1, 2});
  }

  Layers net_;
  const Tensors& weights_;
  int64_t grid_;
};

}  // namespace

Graph build_efficientvit_encoder(const Checkpoint& checkpoint, const Design& design) {
  return Encoder(checkpoint, design).build();
}

}  // namespace pliant::sam
