#include "models/detr/detr.h"

#include <cmath>
#include <numbers>

#include "base/fail.h"

namespace pliant::detr {
namespace {

using Value = Layers::Value;

constexpr double kEpsilon = 1e-5;
constexpr const char* kProjection = "model.input_projection";
constexpr const char* kClassifier = "class_labels_classifier";

class Detr {
 public:
  explicit Detr(const Checkpoint& checkpoint)
      : net_("detr", checkpoint),
        width_(net_.filters_of(kProjection)),
        renamed_(!net_.has("model.decoder.layers.0.fc1.weight")) {}

  Graph build() && {
    const Value pixels = net_.input("pixel_values", DType::kF32, {"batch", 3, "height", "width"});
    const FeatureMap features = resnet(net_, pixels, backbone() + "model.");
    const Value map = net_.convolution(features.value, kProjection, features.channels);
    const Value tokens = net_.reshape(net_.transpose(map, {0, 2, 3, 1}), {0, -1, width_});
    const Value places = position_embedding(map);
    const Value objects = decode(encode(tokens, places), places);
    net_.output("logits", linear(objects, kClassifier));
    net_.output("pred_boxes", boxes(objects));
    return std::move(net_).finish();
  }

 private:
  std::string backbone() const {
    const std::string nested = "model.backbone.conv_encoder.";
    const bool is_nested =
        net_.has(nested + "model.conv1.weight") || net_.has(nested + "model.embedder.embedder.convolution.weight");
    return is_nested ? nested : "model.backbone.";
  }

  Value linear(const Value& x, const std::string& layer) { return net_.linear(x, layer, width_, net_.width_of(layer)); }

  /// [length, width / 2]: sines and cosines in turn of each position's place along the axis, at falling frequencies.
  Value waves(const Value& map, int64_t axis) {
    constexpr double kTemperature = 10'000;
    const int64_t count = width_ / 2;
    std::vector<float> frequencies;
    std::vector<float> phases;
    for (int64_t i = 0; i < count; ++i) {
      const double exponent = static_cast<double>(i - i % 2) / static_cast<double>(count);
      frequencies.push_back(static_cast<float>(2 * std::numbers::pi / std::pow(kTemperature, exponent)));
      phases.push_back(i % 2 == 0 ? 0 : std::numbers::pi_v<float> / 2);
    }
    const Value counted = net_.add(net_.positions(map, axis), net_.scalar(1));
    const Value length = net_.add(net_.op("CastLike", {net_.size(map, axis), counted}), net_.scalar(1e-6F));
    const Value angles = net_.multiply(net_.reshape(net_.op("Div", {counted, length}), {-1, 1}),
                                       net_.constant(Tensor::of({count}, frequencies)));
    return net_.op("Sin", {net_.add(angles, net_.constant(Tensor::of({count}, phases)))});
  }

  /// [length, width / 2]: the first rows of a table.
  Value learnt(const Value& map, int64_t axis, const std::string& table) {
    const std::string name =
        fmt::format("model.{}position_embedding.{}.weight",
                    net_.has("model.position_embedding." + table + ".weight") ? "" : "backbone.", table);
    const Value rows = net_.parameter(name, {net_.shape_of(name, 2)[0], width_ / 2});
    return net_.op("Slice", {rows, net_.integers({0}), net_.size(map, axis)});
  }

  /// [1, tokens, width]
  Value position_embedding(const Value& map) {
    const std::string kind = net_.config().text("position_embedding_type", "sine");
    if (kind != "sine" && kind != "learned") {
      fail("'position_embedding_type' must be 'sine' or 'learned', not '{}'", kind);
    }
    net_.enter("model.position_embedding");
    const bool sine = kind == "sine";
    const Value shape = net_.concat({net_.size(map, 2), net_.size(map, 3), net_.integers({width_ / 2})}, 0);
    const auto spread = [&](const Value& line, int64_t other_axis) {
      return net_.op("Expand", {net_.op("Unsqueeze", {line, net_.integers({other_axis})}), shape});
    };
    const Value rows = spread(sine ? waves(map, 2) : learnt(map, 2, "row_embeddings"), 1);
    const Value columns = spread(sine ? waves(map, 3) : learnt(map, 3, "column_embeddings"), 0);
    return net_.reshape(sine ? net_.concat({rows, columns}, 2) : net_.concat({columns, rows}, 2), {1, -1, width_});
  }

  /// `x` plus what it finds by attending, normalised.
  Value attend(const Value& x, const std::string& layer, int64_t heads, const Value& queries, const Value& keys,
               const Value& values) {
    const Value y =
        net_.projected_attention(queries, keys, values, layer, width_, heads, renamed_ ? "o_proj" : "out_proj");
    return net_.layer_norm(net_.add(x, y), layer + "_layer_norm", width_, kEpsilon);
  }

  Value attend_to_itself(const Value& x, const std::string& layer, int64_t heads, const Value& places) {
    net_.enter(layer);
    const Value placed = net_.add(x, places);
    return attend(x, layer + ".self_attn", heads, placed, placed, x);
  }

  Value feed_forward(const Value& x, const std::string& layer) {
    const std::string mlp = renamed_ ? layer + ".mlp" : layer;
    Value y = net_.activation(linear(x, mlp + ".fc1"), net_.config().text("activation_function", "relu"));
    y = net_.linear(y, mlp + ".fc2", net_.width_of(mlp + ".fc1"), width_);
    return net_.layer_norm(net_.add(x, y), layer + ".final_layer_norm", width_, kEpsilon);
  }

  /// The names of the encoder's or decoder's layers. config.json only confirms how many there are.
  std::vector<std::string> layers_of(const std::string& part) const {
    std::vector<std::string> names;
    const auto next = [&] { return fmt::format("model.{}.layers.{}", part, names.size()); };
    while (net_.has(next() + ".final_layer_norm.weight")) names.push_back(next());
    const auto found = static_cast<int64_t>(names.size());
    const int64_t stated = net_.config().integer(part + "_layers", found, 0, 1024);
    if (stated != found) fail("config.json gives the {} {} layers, but the weights hold {}", part, stated, found);
    return names;
  }

  Value encode(Value x, const Value& places) {
    const int64_t heads = net_.config().integer("encoder_attention_heads", 8, 1, 1024);
    for (const std::string& layer : layers_of("encoder"))
      x = feed_forward(attend_to_itself(x, layer, heads, places), layer);
    return x;
  }

  Value decode(const Value& memory, const Value& places) {
    const std::string table = "model.query_position_embeddings.weight";
    const int64_t count = net_.shape_of(table, 2)[0];
    const int64_t heads = net_.config().integer("decoder_attention_heads", 8, 1, 1024);
    net_.enter("model.decoder");
    const Value queries = net_.parameter(table, {count, width_});
    const Value keys = net_.add(memory, places);
    Value x =
        net_.op("Expand", {net_.scalar(0), net_.concat({net_.size(memory, 0), net_.integers({count, width_})}, 0)});
    for (const std::string& layer : layers_of("decoder")) {
      x = attend_to_itself(x, layer, heads, queries);
      x = feed_forward(attend(x, layer + ".encoder_attn", heads, net_.add(x, queries), keys, memory), layer);
    }
    return net_.layer_norm(x, "model.decoder.layernorm", width_, kEpsilon);
  }

  Value boxes(Value x) {
    const auto name = [](int index) { return fmt::format("bbox_predictor.layers.{}", index); };
    int64_t inputs = width_;
    int index = 0;
    for (; net_.has(name(index + 1) + ".weight"); ++index) {
      x = net_.op("Relu", {net_.linear(x, name(index), inputs, net_.width_of(name(index)))});
      inputs = net_.width_of(name(index));
    }
    return net_.op("Sigmoid", {net_.linear(x, name(index), inputs, 4)});
  }

  Layers net_;
  int64_t width_;
  /// transformers 5 has new names for some layers, and saves under either.
  bool renamed_;
};

}  // namespace

Graph build(const Checkpoint& checkpoint) {
  if (!checkpoint.weights.contains(std::string(kClassifier) + ".weight")) {
    const bool segments = checkpoint.weights.contains(fmt::format("detr.{}.weight", kClassifier));
    fail("expected the weights of DetrForObjectDetection, with '{}.weight', but found {}", kClassifier,
         segments ? "those of DetrForSegmentation" : "a model with no such layer");
  }
  return Detr(checkpoint).build();
}

}  // namespace pliant::detr
