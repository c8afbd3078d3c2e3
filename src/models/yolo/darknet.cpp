#include "base/fail.h"
#include "models/yolo/yolo.h"

namespace pliant::yolo {
namespace {

using darknet::Section;
using Value = Layers::Value;

constexpr double kEpsilon = 1e-5;
constexpr int64_t kMostChannels = 1 << 20;
constexpr int64_t kWidestWindow = 255;
/// darknet weighs every box. These bounds fix the outputs' sizes, and lie well beyond what a picture needs.
constexpr Selection kSelection{.candidates = 4096, .class_threshold = 0.005F, .kept = 300};

/// Settings of darknet's forks that change what a layer computes. They must be absent or 0.
constexpr const char* kUnsupportedKeys[] = {"antialiasing",  "binary",     "cbn",    "deform",       "flipped",
                                            "maxpool_depth", "new_coords", "rotate", "share_index",  "stretch",
                                            "stride_x",      "stride_y",   "sway",   "weights_type", "xnor"};

/// Layer i of the .cfg file, not counting [net], is "layers.i".
class Darknet {
 public:
  Darknet(const Tensor& numbers, std::string weights_name)
      : numbers_(numbers), weights_name_(std::move(weights_name)), net_("yolov3", checkpoint_) {}

  Graph build(const std::vector<Section>& sections) && {
    if (sections[0].integer("channels", 3, 1, kMostChannels) != 3) {
      fail("{} must have channels=3, for pictures in colour", sections[0].place());
    }
    FeatureMap x{net_.input("input", DType::kF32, {"batch", 3, "height", "width"}), 3};
    for (const Section& section : std::span(sections).subspan(1)) {
      net_.enter(layer_name());
      x = layer(x, section);
      outputs_.push_back(x);
    }
    if (levels_.empty()) fail("expected a YOLOv3 network, but no [yolo] section follows {}", sections[0].place());
    if (taken_ != numbers_.count()) {
      fail("{} holds {} numbers, but the layers of its .cfg file, with {} classes, need {}: {}", weights_name_,
           numbers_.count(), classes_, taken_,
           taken_ > numbers_.count() ? "it was cut short, or the two do not belong together"
                                     : "the two do not belong together");
    }
    add_detections(net_, levels_, classes_, kSelection);
    return std::move(net_).finish();
  }

 private:
  std::string layer_name() const { return fmt::format("layers.{}", outputs_.size()); }

  FeatureMap layer(const FeatureMap& x, const Section& section) {
    for (const char* key : kUnsupportedKeys) {
      const std::string value = section.text(key, "0");
      if (value != "0") fail("{} has {}={}, which is not supported", section.place(), key, value);
    }
    const std::string& kind = section.name();
    if (kind == "convolutional" || kind == "conv") return convolutional(x, section);
    if (kind == "shortcut") return shortcut(x, section);
    if (kind == "route") return route(section);
    if (kind == "maxpool" || kind == "max") return maxpool(x, section);
    if (kind == "upsample") return upsample(x, section);
    if (kind == "yolo") return yolo(x, section);
    if (kind == "dropout") return x;
    fail(
        "expected a YOLOv3 network, made of [convolutional], [shortcut], [route], [maxpool], [upsample] and [yolo], "
        "but found {}{}",
        section.place(), kind == "region" || kind == "reorg" ? ", which belongs to YOLOv2" : "");
  }

  /// The next numbers of the file. Past its end the count goes on, so that `build` can say how many are needed. Those
  /// tensors are never read.
  void take(const std::string& name, const Shape& shape) {
    const int64_t first = taken_;
    taken_ += element_count(shape);
    float* data = static_cast<float*>(numbers_.data()) + (taken_ <= numbers_.count() ? first : 0);
    checkpoint_.weights[name] = Tensor(DType::kF32, shape, data, std::make_shared<Tensor>(numbers_));
  }

  Value activated(const Value& x, const Section& section, const std::string& fallback) {
    const std::string name = section.text("activation", fallback);
    if (name == "linear") return x;
    if (name == "leaky") return net_.op("LeakyRelu", {x}, {{"alpha", 0.1F}});
    if (name == "relu") return net_.op("Relu", {x});
    if (name == "logistic") return net_.op("Sigmoid", {x});
    if (name == "swish") return net_.multiply(x, net_.op("Sigmoid", {x}));
    if (name == "mish") return net_.multiply(x, net_.op("Tanh", {net_.op("Softplus", {x})}));
    fail("{} has activation={}, but only linear, leaky, relu, logistic, swish and mish are supported", section.place(),
         name);
  }

  FeatureMap convolutional(const FeatureMap& x, const Section& section) {
    const int64_t filters = section.integer("filters", 1, 1, kMostChannels);
    const int64_t size = section.integer("size", 1, 1, kWidestWindow);
    const int64_t groups = section.integer("groups", 1, 1, kMostChannels);
    const int64_t stride = section.integer("stride", 1, 1, kWidestWindow);
    const int64_t dilation = section.integer("dilation", 1, 1, kWidestWindow);
    const int64_t padding = section.real("pad", 0) != 0 ? size / 2 : section.integer("padding", 0, 0, kWidestWindow);
    if (x.channels % groups != 0 || filters % groups != 0) {
      fail("{} cannot split {} channels and {} filters into {} groups", section.place(), x.channels, filters, groups);
    }
    const std::string name = layer_name();
    const bool normalises = section.real("batch_normalize", 0) != 0;
    take(name + (normalises ? ".bn.bias" : ".conv.bias"), {filters});
    for (const char* part : {".bn.weight", ".bn.running_mean", ".bn.running_var"}) {
      if (normalises) take(name + part, {filters});
    }
    take(name + ".conv.weight", {filters, x.channels / groups, size, size});

    Value y = net_.convolution(x.value, name + ".conv", x.channels, {stride, dilation, padding * dilation});
    if (normalises) y = net_.batch_norm(y, name + ".bn", filters, kEpsilon);
    return {activated(y, section, "logistic"), filters, stride_after(x, stride, section)};
  }

  static int64_t stride_after(const FeatureMap& x, int64_t stride, const Section& section) {
    if (x.stride > kMostChannels) fail("the layers before {} shrink any picture to nothing", section.place());
    return x.stride * stride;
  }

  /// The earlier layers that `key` lists. A negative number counts back from this one.
  std::vector<FeatureMap> sources(const Section& section, const std::string& key) const {
    const auto count = static_cast<int64_t>(outputs_.size());
    std::vector<FeatureMap> maps;
    for (const int64_t index : section.integers(key, -count, count - 1)) {
      maps.push_back(outputs_[index < 0 ? count + index : index]);
    }
    if (maps.empty()) fail("{} has no '{}'", section.place(), key);
    return maps;
  }

  FeatureMap shortcut(FeatureMap x, const Section& section) {
    for (const FeatureMap& other : sources(section, "from")) {
      if (other.channels != x.channels || other.stride != x.stride) {
        fail("{} adds maps that must be alike, but one has {} channels at stride {} and the other {} at stride {}",
             section.place(), x.channels, x.stride, other.channels, other.stride);
      }
      x.value = net_.add(x.value, other.value);
    }
    x.value = activated(x.value, section, "linear");
    return x;
  }

  FeatureMap route(const Section& section) {
    const std::vector<FeatureMap> maps = sources(section, "layers");
    const int64_t groups = section.integer("groups", 1, 1, kMostChannels);
    const int64_t group = section.integer("group_id", 0, 0, groups - 1);
    std::vector<Value> parts;
    int64_t channels = 0;
    for (const FeatureMap& map : maps) {
      if (map.stride != maps[0].stride) {
        fail("{} joins maps of stride {} and {}, which differ in size", section.place(), maps[0].stride, map.stride);
      }
      if (map.channels % groups != 0)
        fail("{} cannot split {} channels into {} groups", section.place(), map.channels, groups);
      const int64_t share = map.channels / groups;
      parts.push_back(groups == 1 ? map.value : net_.slice(map.value, 1, group * share, (group + 1) * share));
      channels += share;
    }
    if (channels > kMostChannels)
      fail("{} gives {} channels, and {} is the most", section.place(), channels, kMostChannels);
    return {parts.size() == 1 ? parts[0] : net_.concat(parts, 1), channels, maps[0].stride};
  }

  FeatureMap maxpool(const FeatureMap& x, const Section& section) {
    const int64_t stride = section.integer("stride", 1, 1, kWidestWindow);
    const int64_t size = section.integer("size", stride, 1, kWidestWindow);
    const int64_t padding = section.integer("padding", size - 1, 0, 2 * size - 2);  // both sides together
    const int64_t before = padding / 2;
    const Value y = net_.op("MaxPool", {x.value},
                            {{"kernel_shape", Shape{size, size}},
                             {"strides", Shape{stride, stride}},
                             {"pads", Shape{before, before, padding - before, padding - before}}});
    return {y, x.channels, stride_after(x, stride, section)};
  }

  FeatureMap upsample(const FeatureMap& x, const Section& section) {
    const int64_t factor = section.integer("stride", 2, 1, kWidestWindow);
    if (x.stride % factor != 0) fail("{} enlarges a map of stride {} by {}", section.place(), x.stride, factor);
    FeatureMap y = enlarged(net_, x, factor);
    if (section.has("scale"))
      y.value = net_.multiply(y.value, net_.scalar(static_cast<float>(section.real("scale", 1))));
    return y;
  }

  FeatureMap yolo(const FeatureMap& x, const Section& section) {
    const int64_t classes = section.integer("classes", 20, 1, kMostChannels);
    if (!levels_.empty() && classes != classes_) {
      fail("{} has classes={}, but the [yolo] before it has classes={}", section.place(), classes, classes_);
    }
    classes_ = classes;
    levels_.push_back({x, anchors_of(section), static_cast<float>(section.real("scale_x_y", 1))});
    const auto anchors = static_cast<int64_t>(levels_.back().anchors.size());
    if (x.channels != anchors * (5 + classes)) {
      fail("{} needs filters={} in the layer before it, for {} anchors x (5 + {} classes), but found filters={}",
           section.place(), anchors * (5 + classes), anchors, classes, x.channels);
    }
    return x;
  }

  Tensor numbers_;
  std::string weights_name_;
  int64_t taken_ = 0;
  Checkpoint checkpoint_;
  Layers net_;
  std::vector<FeatureMap> outputs_;
  std::vector<Level> levels_;
  int64_t classes_ = 0;
};

}  // namespace

Anchors anchors_of(const Section& section) {
  const std::vector<double> sides = section.reals("anchors");
  const auto count = static_cast<int64_t>(sides.size() / 2);
  if (sides.empty() || sides.size() % 2 != 0) {
    fail("{} must list a width and a height for each anchor, but 'anchors' has {} numbers", section.place(),
         sides.size());
  }
  std::vector<int64_t> picked = section.integers("mask", 0, count - 1);
  for (int64_t i = 0; i < count && !section.has("mask"); ++i) picked.push_back(i);
  if (picked.empty()) fail("{} has an empty 'mask'", section.place());
  Anchors anchors;
  for (const int64_t i : picked)
    anchors.push_back({static_cast<float>(sides[2 * i]), static_cast<float>(sides[2 * i + 1])});
  return anchors;
}

Graph build_from_darknet(const std::vector<Section>& sections, const Tensor& numbers, const std::string& weights_name) {
  return Darknet(numbers, weights_name).build(sections);
}

}  // namespace pliant::yolo
