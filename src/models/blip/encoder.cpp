#include <cmath>

#include "base/fail.h"
#include "models/blip/blip.h"

namespace pliant::blip {
namespace {

using Value = Layers::Value;

constexpr const char* kBlocks = "vision_model.encoder.layers";

/// A vision transformer over [pictures, tokens, width], and the text model's projections of its result.
class Encoder {
 public:
  explicit Encoder(const Checkpoint& checkpoint)
      : net_("encoder", checkpoint),
        tokens_(image_positions(net_)[1]),
        width_(image_positions(net_)[2]),
        heads_(count_heads(net_, "vision_config.num_attention_heads", 12, width_)),
        epsilon_(net_.config().real("vision_config.layer_norm_eps", 1e-5)) {}

  Graph build() && {
    Value x = embed();
    const int64_t depth = count_layers(net_, kBlocks, "self_attn.qkv.weight");
    for (int64_t i = 0; i < depth; ++i) x = block(x, fmt::format("{}.{}", kBlocks, i));
    x = net_.layer_norm(x, "vision_model.post_layernorm", width_, epsilon_);
    net_.output("image_embeds", x);

    const TextGeometry text(net_);
    for (int64_t i = 0; i < text.depth; ++i) {
      for (const char* kind : {"key", "value"}) {
        const Value projected = net_.linear(x, text_layer(i) + ".crossattention.self." + kind, width_, text.width);
        const Value heads = net_.reshape(projected, {-1, tokens_, text.heads, text.head_size});
        net_.output(cache_name("cross", i, kind), net_.transpose(heads, {0, 2, 1, 3}));
      }
    }
    return std::move(net_).finish();
  }

 private:
  Value embed() {
    const std::string layer = "vision_model.embeddings";
    const int64_t patch = net_.shape_of(layer + ".patch_embedding.weight", 4)[3];
    const int64_t grid = std::lround(std::sqrt(tokens_ - 1));
    if (grid < 1 || grid * grid + 1 != tokens_) {
      fail("the weight '{}.position_embedding' has {} positions, but must have one more than a square", layer, tokens_);
    }
    const Value pixels = net_.input("pixel_values", DType::kF32, {"pictures", 3, grid * patch, grid * patch});
    net_.enter(layer);
    Value patches = net_.op("Conv",
                            {pixels, net_.parameter(layer + ".patch_embedding.weight", {width_, 3, patch, patch}),
                             net_.parameter(layer + ".patch_embedding.bias", {width_})},
                            {{"kernel_shape", Shape{patch, patch}}, {"strides", Shape{patch, patch}}});
    patches = net_.reshape(net_.transpose(patches, {0, 2, 3, 1}), {-1, tokens_ - 1, width_});
    const Value one_each = net_.concat({net_.slice(net_.op("Shape", {pixels}), 0, 0, 1), net_.integers({1, 1})}, 0);
    const Value first = net_.op("Expand", {net_.parameter(layer + ".class_embedding", {1, 1, width_}), one_each});
    return net_.add(net_.concat({first, patches}, 1),
                    net_.parameter(layer + ".position_embedding", {1, tokens_, width_}));
  }

  Value block(Value x, const std::string& layer) {
    x = net_.add(x, attention(net_.layer_norm(x, layer + ".layer_norm1", width_, epsilon_), layer + ".self_attn"));
    const int64_t hidden = net_.width_of(layer + ".mlp.fc1");
    Value y = net_.layer_norm(x, layer + ".layer_norm2", width_, epsilon_);
    y = net_.linear(y, layer + ".mlp.fc1", width_, hidden);
    y = net_.activation(y, net_.config().text("vision_config.hidden_act", "gelu"));
    return net_.add(x, net_.linear(y, layer + ".mlp.fc2", hidden, width_));
  }

  Value attention(const Value& x, const std::string& layer) {
    const int64_t head_size = width_ / heads_;
    Value qkv = net_.linear(x, layer + ".qkv", width_, 3 * width_);
    net_.enter(layer);
    qkv = net_.transpose(net_.reshape(qkv, {-1, tokens_, 3, heads_, head_size}), {2, 0, 3, 1, 4});
    const Value q = net_.gather(qkv, 0, net_.integer(0));
    const Value k = net_.gather(qkv, 0, net_.integer(1));
    const Value v = net_.gather(qkv, 0, net_.integer(2));
    const Value y = net_.transpose(net_.attention(q, k, v, 4, head_size), {0, 2, 1, 3});
    return net_.linear(net_.reshape(y, {-1, tokens_, width_}), layer + ".projection", width_, width_);
  }

  Layers net_;
  int64_t tokens_;
  int64_t width_;
  int64_t heads_;
  double epsilon_;
};

}  // namespace

int64_t image_size(const Graph& encoder) { return encoder.inputs.at(0).shape.value().at(3).size.value(); }

Graph build_encoder(const Checkpoint& checkpoint) { return Encoder(checkpoint).build(); }

}  // namespace pliant::blip
