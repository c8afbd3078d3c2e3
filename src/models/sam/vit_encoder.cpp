#include <algorithm>

#include "base/fail.h"
#include "base/rounding.h"
#include "models/sam/parts.h"

namespace pliant::sam {
namespace {

using Value = Layers::Value;

constexpr double kNeckEpsilon = 1e-6;

/// A vision transformer over [batch, grid, grid, width]. Most blocks attend within windows. Pruning may leave each
/// block its own size of head and of MLP.
class Encoder {
 public:
  Encoder(const Checkpoint& checkpoint, const Design& design)
      : net_("encoder", checkpoint),
        names_(design.names),
        size_(design.frame),
        grid_(design.grid),
        depth_(std::max(list_length(checkpoint.weights, names_.blocks),
                        net_.config().integer("vision_config.num_hidden_layers", 0, 0, 1024))),
        width_(net_.shape_of(names_.patches + ".weight", 4)[0]),
        epsilon_(net_.config().real("vision_config.layer_norm_eps", 1e-6)),
        relative_(net_.config().flag("vision_config.use_rel_pos", true)) {}

  Graph build() && {
    Value x = embed_patches(net_.input("pixel_values", DType::kF32, {"batch", 3, size_, size_}));
    for (int64_t i = 0; i < depth_; ++i) x = block(x, i);
    net_.output("image_embeddings", neck(x));
    return std::move(net_).finish();
  }

 private:
  Value embed_patches(const Value& pixels) {
    const std::string& layer = names_.patches;
    const int64_t patch = size_ / grid_;
    net_.enter(layer);
    const Value weights = net_.parameter(layer + ".weight", {width_, 3, patch, patch});
    const Value patches = net_.op("Conv", {pixels, weights, net_.parameter(layer + ".bias", {width_})},
                                  {{"kernel_shape", Shape{patch, patch}}, {"strides", Shape{patch, patch}}});
    Value x = net_.transpose(patches, {0, 2, 3, 1});
    if (!net_.config().flag("vision_config.use_abs_pos", true)) return x;
    return net_.add(x, net_.parameter(names_.encoder + ".pos_embed", {1, grid_, grid_, width_}));
  }

  /// The side of a block's windows. Its table of positions has a row for each distance within one.
  int64_t window_of(const std::string& layer, int64_t index) const {
    constexpr int64_t kLargestWindow = 512;
    if (relative_) return std::min((net_.shape_of(layer + ".attn.rel_pos_h", 2)[0] + 1) / 2, kLargestWindow);
    const int64_t window = net_.config().integer("vision_config.window_size", 14, 0, kLargestWindow);
    const std::vector<double> global = net_.config().reals("vision_config.global_attn_indexes", {2, 5, 8, 11});
    return window == 0 || std::ranges::count(global, static_cast<double>(index)) > 0 ? grid_ : window;
  }

  Value block(Value x, int64_t index) {
    const std::string layer = fmt::format("{}.{}", names_.blocks, index);
    Value y = net_.layer_norm(x, fmt::format("{}.{}1", layer, names_.norm), width_, epsilon_);
    const int64_t window = window_of(layer, index);
    net_.enter(layer);
    if (window != grid_) y = split_into_windows(y, window);
    y = attention(y, layer + ".attn", window);
    net_.enter(layer);
    if (window != grid_) y = join_windows(y, window);
    x = net_.add(x, y);

    const int64_t hidden = net_.width_of(layer + ".mlp.lin1");
    y = net_.layer_norm(x, fmt::format("{}.{}2", layer, names_.norm), width_, epsilon_);
    y = net_.linear(y, layer + ".mlp.lin1", width_, hidden);
    y = net_.activation(y, net_.config().text("vision_config.hidden_act", "gelu"));
    return net_.add(x, net_.linear(y, layer + ".mlp.lin2", hidden, width_));
  }

  int64_t windows_across(int64_t window) const { return divide_up(grid_, window); }

  Value split_into_windows(Value x, int64_t window) {
    const int64_t across = windows_across(window);
    const int64_t padding = across * window - grid_;
    if (padding > 0) x = net_.op("Pad", {x, net_.integers({0, 0, 0, 0, 0, padding, padding, 0})});
    x = net_.transpose(net_.reshape(x, {-1, across, window, across, window, width_}), {0, 1, 3, 2, 4, 5});
    return net_.reshape(x, {-1, window, window, width_});
  }

  Value join_windows(Value x, int64_t window) {
    const int64_t across = windows_across(window);
    x = net_.transpose(net_.reshape(x, {-1, across, across, window, window, width_}), {0, 1, 3, 2, 4, 5});
    x = net_.reshape(x, {-1, across * window, across * window, width_});
    return net_.slice(net_.slice(x, 1, 0, grid_), 2, 0, grid_);
  }

  /// The heads that a projection divides into, where `parts` of q, k and v share it.
  int64_t heads_of(const std::string& layer, const std::string& projection, int64_t parts) const {
    const int64_t rows = net_.width_of(layer + projection);
    const int64_t divisor = relative_ ? net_.shape_of(layer + ".rel_pos_h", 2)[1]
                                      : net_.config().integer("vision_config.num_attention_heads", 12, 1, 1024);
    if (rows % (parts * divisor) != 0) {
      fail("the weight '{}{}.weight' has {} rows, which do not divide into {}{}", layer, projection, rows,
           parts == 1 ? "" : "q, k and v with ",
           relative_ ? fmt::format("heads as wide as '{}.rel_pos_h' ({})", layer, divisor)
                     : fmt::format("{} heads", divisor));
    }
    return relative_ ? rows / (parts * divisor) : divisor;
  }

  /// Over [windows, side, side, width]. SlimSAM's global pruning keeps q, k and v in layers of their own.
  Value attention(const Value& x, const std::string& layer, int64_t side) {
    const bool apart = net_.has(layer + ".q.weight");
    const int64_t heads = apart ? heads_of(layer, ".q", 1) : heads_of(layer, ".qkv", 3);
    const int64_t inner = apart ? net_.width_of(layer + ".q") : net_.width_of(layer + ".qkv") / 3;
    const int64_t head_size = inner / heads;
    const int64_t tokens = side * side;
    Value qkv =
        apart ? joint_projection(x, layer, inner)
              : net_.linear(x, layer + ".qkv", width_, 3 * inner, net_.config().flag("vision_config.qkv_bias", true));
    net_.enter(layer);
    qkv = net_.transpose(net_.reshape(qkv, {-1, tokens, 3, heads, head_size}), {2, 0, 3, 1, 4});
    qkv = net_.reshape(qkv, {3, -1, tokens, head_size});
    const Value q = net_.gather(qkv, 0, net_.integer(0));
    const Value k = net_.gather(qkv, 0, net_.integer(1));
    const Value v = net_.gather(qkv, 0, net_.integer(2));
    Value y = net_.attention(q, k, v, 3, head_size, relative_ ? position_bias(q, layer, side, head_size) : "");
    y = net_.transpose(net_.reshape(y, {-1, heads, side, side, head_size}), {0, 2, 3, 1, 4});
    y = net_.reshape(y, {-1, side, side, inner});
    return net_.linear(y, layer + ".proj", inner, width_);
  }

  Value joint_projection(const Value& x, const std::string& layer, int64_t inner) {
    std::vector<Value> weights;
    std::vector<Value> biases;
    net_.enter(layer);
    for (const char* part : {".q", ".k", ".v"}) {
      weights.push_back(net_.parameter(layer + part + ".weight", {inner, width_}));
      biases.push_back(net_.parameter(layer + part + ".bias", {inner}));
    }
    return net_.add(net_.op("MatMul", {x, net_.transpose(net_.concat(weights, 0), {1, 0})}), net_.concat(biases, 0));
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
    const auto name = [&](size_t index) { return fmt::format("{}.neck.{}", names_.encoder, names_.neck[index]); };
    const int64_t outputs = net_.shape_of(name(0) + ".weight", 4)[0];
    const auto stage = [&](size_t index, int64_t inputs, int64_t kernel) {
      const std::string layer = name(index);
      net_.enter(layer);
      const Value weights = net_.parameter(layer + ".weight", {outputs, inputs, kernel, kernel});
      x = net_.op("Conv", {net_.transpose(x, {0, 3, 1, 2}), weights},
                  {{"kernel_shape", Shape{kernel, kernel}}, {"pads", Shape(4, kernel / 2)}});
      x = net_.transpose(x, {0, 2, 3, 1});
      x = net_.layer_norm(x, name(index + 1), outputs, kNeckEpsilon);
    };
    stage(0, width_, 1);
    stage(2, outputs, 3);
    return net_.transpose(x, {0, 3, 1, 2});
  }

  Layers net_;
  const Spelling& names_;
  int64_t size_;
  int64_t grid_;
  int64_t depth_;
  int64_t width_;
  double epsilon_;
  bool relative_;
};

}  // namespace

Graph build_vit_encoder(const Checkpoint& checkpoint, const Design& design) {
  return Encoder(checkpoint, design).build();
}

}  // namespace pliant::sam
