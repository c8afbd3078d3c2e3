#include "base/fail.h"
#include "models/detr/detr.h"

namespace pliant::detr {
namespace {

constexpr double kEpsilon = 1e-5;

/// The names of a convolution and its batch norm.
struct Unit {
  std::string convolution;
  std::string norm;
};

class ResNet {
 public:
  ResNet(Layers& net, const std::string& prefix)
      : net_(net), prefix_(prefix), from_timm_(net.has(prefix + "conv1.weight")) {}

  FeatureMap build(const Layers::Value& pixels) {
    if (!exists(stem()) || !exists(inner(block_name(0, 0), 0))) {
      fail("DETR's backbone must be a ResNet, with the weight '{}conv1.weight' or '{}.weight', but it is '{}'", prefix_,
           stem().convolution, net_.config().text("backbone", net_.config().text("backbone_config.model_type", "")));
    }
    FeatureMap x = relu(apply({pixels, 3}, stem(), {.stride = 2}));
    x.value = net_.op("MaxPool", {x.value},
                      {{"kernel_shape", Shape{3, 3}}, {"strides", Shape{2, 2}}, {"pads", Shape{1, 1, 1, 1}}});
    x.stride *= 2;

    // The dilated models stop shrinking the map at this stride, and spread their kernels instead.
    const int64_t last_stride = from_timm_ && net_.config().flag("dilation", false) ? 16 : 1 << 30;
    const bool first_shrinks = net_.config().flag("backbone_config.downsample_in_first_stage", false);
    int64_t dilation = 1;
    for (int stage = 0; exists(inner(block_name(stage, 0), 0)); ++stage) {
      const bool spreads = x.stride >= last_stride;
      const int64_t stride = (stage > 0 || first_shrinks) && !spreads ? 2 : 1;
      const int64_t before = dilation;
      if (spreads) dilation *= 2;
      x = block(x, block_name(stage, 0), stride, before, dilation);
      for (int i = 1; exists(inner(block_name(stage, i), 0)); ++i) {
        x = block(x, block_name(stage, i), 1, dilation, dilation);
      }
    }
    return x;
  }

 private:
  static Unit named(const std::string& layer) { return {layer + ".convolution", layer + ".normalization"}; }
  Unit stem() const {
    return from_timm_ ? Unit{prefix_ + "conv1", prefix_ + "bn1"} : named(prefix_ + "embedder.embedder");
  }
  std::string block_name(int stage, int index) const {
    return from_timm_ ? fmt::format("{}layer{}.{}", prefix_, stage + 1, index)
                      : fmt::format("{}encoder.stages.{}.layers.{}", prefix_, stage, index);
  }
  Unit inner(const std::string& layer, int index) const {
    if (!from_timm_) return named(fmt::format("{}.layer.{}", layer, index));
    return {fmt::format("{}.conv{}", layer, index + 1), fmt::format("{}.bn{}", layer, index + 1)};
  }
  Unit shortcut(const std::string& layer) const {
    return from_timm_ ? Unit{layer + ".downsample.0", layer + ".downsample.1"} : named(layer + ".shortcut");
  }
  bool exists(const Unit& unit) const { return net_.has(unit.convolution + ".weight"); }

  FeatureMap apply(const FeatureMap& x, const Unit& unit, const ConvolutionOptions& options) {
    const int64_t filters = net_.filters_of(unit.convolution);
    const Layers::Value y = net_.convolution(x.value, unit.convolution, x.channels, options);
    return {net_.batch_norm(y, unit.norm, filters, kEpsilon), filters, x.stride * options.stride};
  }

  FeatureMap relu(FeatureMap x) {
    x.value = net_.op("Relu", {x.value});
    return x;
  }

  /// Two convolutions, or a bottleneck of three. Its first 3x3 kernel is spread by `first_dilation`.
  FeatureMap block(const FeatureMap& x, const std::string& layer, int64_t stride, int64_t first_dilation,
                   int64_t dilation) {
    if (net_.has(layer + ".se.fc1.weight") || net_.has(layer + ".se.conv.weight")) {
      fail("DETR's backbone must be a plain ResNet, but '{}' has an attention layer", layer);
    }
    FeatureMap y;
    if (exists(inner(layer, 2))) {
      const bool shrinks_first = net_.config().flag("backbone_config.downsample_in_bottleneck", false);
      y = relu(apply(x, inner(layer, 0), {.stride = shrinks_first ? stride : 1}));
      y = relu(apply(y, inner(layer, 1), {.stride = shrinks_first ? 1 : stride, .dilation = first_dilation}));
      y = apply(y, inner(layer, 2), {});
    } else {
      y = relu(apply(x, inner(layer, 0), {.stride = stride, .dilation = first_dilation}));
      y = apply(y, inner(layer, 1), {.dilation = dilation});
    }
    const bool projects = exists(shortcut(layer)) || stride != 1 || x.channels != y.channels;
    const FeatureMap skipped = projects ? apply(x, shortcut(layer), {.stride = stride}) : x;
    net_.enter(layer);
    y.value = net_.add(y.value, skipped.value);
    return relu(y);
  }

  Layers& net_;
  std::string prefix_;
  bool from_timm_;
};

}  // namespace

FeatureMap resnet(Layers& net, const Layers::Value& pixels, const std::string& prefix) {
  return ResNet(net, prefix).build(pixels);
}

}  // namespace pliant::detr
