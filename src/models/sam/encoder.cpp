#include <algorithm>

#include "base/fail.h"
#include "models/sam/sam.h"

namespace pliant::sam {
namespace {

using Value = Layers::Value;

constexpr const char* kPatches = "vision_encoder.patch_embed.projection";
constexpr double kNeckEpsilon = 1e-6;

/// A vision transformer over [batch, grid, grid, width]. Most blocks attend within windows.
class Encoder {
 public:
  explicit Encoder(const Checkpoint& checkpoint)
      : net_("encoder", checkpoint),
        geometry_(geometry_of(net_)),
        width_(net_.shape_of(std::string(kPatches) + ".weight", 4)[0]),
        heads_(net_.config().integer("vision_config.num_attention_heads", 12, 1, 1024)),
        epsilon_(net_.config().real("vision_config.layer_norm_eps", 1e-6)) {}

  Graph build() && {
    const Config& config = net_.config();
    const int64_t depth = config.integer("vision_config.num_hidden_layers", 12, 0, 1024);
    const int64_t window = config.integer("vision_config.window_size", 14, 0, 256);
    const std::vector<double> global = config.reals("vision_config.global_attn_indexes", {2, 5, 8, 11});
    if (net_.has(block_name(depth) + ".attn.qkv.weight")) {
      fail("config.json gives the encoder {} layers, but the weights hold '{}' too", depth, block_name(depth));
    }
    const int64_t size = geometry_.image_size;
    Value x = embed_patches(net_.input("pixel_values", DType::kF32, {"batch", 3, size, size}));
    for (int64_t i = 0; i < depth; ++i) {
      x = block(x, block_name(i), std::ranges::count(global, static_cast<double>(i)) > 0 ? 0 : window);
    }
    net_.output("image_embeddings", neck(x));
    return std::move(net_).finish();
  }

 private:
  static std::string block_name(int64_t index) { return fmt::format("vision_encoder.layers.{}", index); }

  Value embed_patches(const Value& pixels) {
    const std::string layer = kPatches;
    const int64_t patch = geometry_.patch_size;
    net_.enter(layer);
    const Value weights = net_.parameter(layer + ".weight", {width_, 3, patch, patch});
    const Value patches = net_.op("Conv", {pixels, weights, net_.parameter(layer + ".bias", {width_})},
                                  {{"kernel_shape", Shape{patch, patch}}, {"strides", Shape{patch, patch}}});
    Value x = net_.transpose(patches, {0, 2, 3, 1});
    if (!net_.config().flag("vision_config.use_abs_pos", true)) return x;
    return net_.add(x, net_.parameter("vision_encoder.pos_embed", {1, geometry_.grid, geometry_.grid, width_}));
  }

  /// A `window` of 0 attends to the whole grid.
  Value block(Value x, const std::string& layer, int64_t window) {
    Value y = net_.layer_norm(x, layer + ".layer_norm1", width_, epsilon_);
    net_.enter(layer);
    if (window > 0) y = split_into_windows(y, window);
    y = attention(y, layer + ".attn", window > 0 ? window : geometry_.grid);
    net_.enter(layer);
    if (window > 0) y = join_windows(y, window);
    x = net_.add(x, y);

    const int64_t hidden = net_.width_of(layer + ".mlp.lin1");
    y = net_.layer_norm(x, layer + ".layer_norm2", width_, epsilon_);
    y = net_.linear(y, layer + ".mlp.lin1", width_, hidden);
    y = net_.activation(y, net_.config().text("vision_config.hidden_act", "gelu"));
    return net_.add(x, net_.linear(y, layer + ".mlp.lin2", hidden, width_));
  }

  int64_t windows_across(int64_t window) const { return (geometry_.grid + window - 1) / window; }

  Value split_into_windows(Value x, int64_t window) {
    const int64_t across = windows_across(window);
    const int64_t padding = across * window - geometry_.grid;
    if (padding > 0) x = net_.op("Pad", {x, net_.integers({0, 0, 0, 0, 0, padding, padding, 0})});
    x = net_.transpose(net_.reshape(x, {-1, across, window, across, window, width_}), {0, 1, 3, 2, 4, 5});
    return net_.reshape(x, {-1, window, window, width_});
  }

  Value join_windows(Value x, int64_t window) {
    const int64_t across = windows_across(window);
    x = net_.transpose(net_.reshape(x, {-1, across, across, window, window, width_}), {0, 1, 3, 2, 4, 5});
    x = net_.reshape(x, {-1, across * window, across * window, width_});
    return net_.slice(net_.slice(x, 1, 0, geometry_.grid), 2, 0, geometry_.grid);
  }

  /// Over [windows, side, side, width].
  Value attention(const Value& x, const std::string& layer, int64_t side) {
    const int64_t all = net_.width_of(layer + ".qkv");
    if (all % (3 * heads_) != 0) {
      fail("the weight '{}.qkv.weight' has {} rows, which do not divide into q, k and v of {} heads", layer, all,
           heads_);
    }
    const int64_t head_size = all / (3 * heads_);
    const int64_t tokens = side * side;
    Value qkv = net_.linear(x, layer + ".qkv", width_, all, net_.config().flag("vision_config.qkv_bias", true));
    net_.enter(layer);
    qkv = net_.transpose(net_.reshape(qkv, {-1, tokens, 3, heads_, head_size}), {2, 0, 3, 1, 4});
    qkv = net_.reshape(qkv, {3, -1, tokens, head_size});
    const Value q = net_.gather(qkv, 0, net_.integer(0));
    const Value k = net_.gather(qkv, 0, net_.integer(1));
    const Value v = net_.gather(qkv, 0, net_.integer(2));
    const bool relative = net_.config().flag("vision_config.use_rel_pos", true);
    Value y = net_.attention(q, k, v, 3, head_size, relative ? position_bias(q, layer, side, head_size) : "");
    y = net_.transpose(net_.reshape(y, {-1, heads_, side, side, head_size}), {0, 2, 3, 1, 4});
    y = net_.reshape(y, {-1, side, side, heads_ * head_size});
    return net_.linear(y, layer + ".proj", heads_ * head_size, width_);
  }

  /// Each query's product with a learnt vector for the key's distance in rows, plus the same for columns.
  Value position_bias(const Value& q, const std::string& layer, int64_t side, int64_t head_size) {
    const Value rows = net_.parameter(layer + ".rel_pos_h", {2 * side - 1, head_size});
    const Value columns = net_.parameter(layer + ".rel_pos_w", {2 * side - 1, head_size});
    std::vector<int64_t> distances;
    for (int64_t query = 0; query < side; ++query) {
      for (int64_t key = 0; key < side; ++key) distances.push_back(query - key + side - 1);
    }
    const Value indices = net_.constant(Tensor::of({side, side}, distances));
    const Value queries = net_.reshape(q, {-1, side, side, head_size});
    const auto term = [&](const Value& table, const std::string& equation, int64_t other_axis) {
      const Value product = net_.op("Einsum", {queries, net_.gather(table, 0, indices)}, {{"equation", equation}});
      return net_.op("Unsqueeze", {product, net_.integers({other_axis})});
    };
    const Value by_row = term(rows, "bhwc,hkc->bhwk", 4);
    const Value by_column = term(columns, "bhwc,wkc->bhwk", 3);
    return net_.reshape(net_.add(by_row, by_column), {-1, side * side, side * side});
  }

  Value neck(Value x) {
    const int64_t outputs = geometry_.embedding_width;
    const auto stage = [&](int index, int64_t inputs, int64_t kernel) {
      const std::string layer = fmt::format("vision_encoder.neck.conv{}", index);
      net_.enter(layer);
      const Value weights = net_.parameter(layer + ".weight", {outputs, inputs, kernel, kernel});
      x = net_.op("Conv", {net_.transpose(x, {0, 3, 1, 2}), weights},
                  {{"kernel_shape", Shape{kernel, kernel}}, {"pads", Shape(4, kernel / 2)}});
      x = net_.transpose(x, {0, 2, 3, 1});
      x = net_.layer_norm(x, fmt::format("vision_encoder.neck.layer_norm{}", index), outputs, kNeckEpsilon);
    };
    stage(1, width_, 1);
    stage(2, outputs, 3);
    return net_.transpose(x, {0, 3, 1, 2});
  }

  Layers net_;
  Geometry geometry_;
  int64_t width_;
  int64_t heads_;
  double epsilon_;
};

}  // namespace

Geometry geometry_of(const Layers& layers) {
  constexpr int64_t kLargestGrid = 512;
  const int64_t image = layers.config().integer("vision_config.image_size", 1024, 1, 8192);
  const int64_t patch = layers.shape_of(std::string(kPatches) + ".weight", 4)[3];
  if (image % patch != 0 || image / patch > kLargestGrid) {
    fail("the image size {} must be a whole number of {}-pixel patches, at most {}", image, patch, kLargestGrid);
  }
  return {image, patch, image / patch, layers.shape_of("vision_encoder.neck.conv1.weight", 4)[0]};
}

int64_t image_size(const Graph& encoder) { return encoder.inputs.at(0).shape.value().at(3).size.value(); }

Graph build_encoder(const Checkpoint& checkpoint) { return Encoder(checkpoint).build(); }

}  // namespace pliant::sam
