#include "base/fail.h"
#include "base/onnx_type.h"
#include "models/blip/blip.h"

namespace pliant::blip {
namespace {

using Value = Layers::Value;

constexpr const char* kWords = "text_decoder.bert.embeddings.word_embeddings.weight";
constexpr const char* kPositions = "text_decoder.bert.embeddings.position_embeddings.weight";
/// Finite, so that a kernel's tile of masked keys alone gives no NaN.
constexpr float kMasked = -1e9F;

/// A causal BERT with cross-attention, over [pictures * beams, width]: one token of each caption.
class Decoder {
 public:
  explicit Decoder(const Checkpoint& checkpoint)
      : net_("decoder", checkpoint),
        text_(net_),
        vocabulary_(net_.shape_of(kWords, 2)[0]),
        epsilon_(net_.config().real("text_config.layer_norm_eps", 1e-12)),
        activation_(net_.config().text("text_config.hidden_act", "gelu")) {}

  Graph build() && {
    const Value ids = net_.input("input_ids", DType::kI64, {"pictures", "beams"});
    const Value parents = net_.input("parents", DType::kI64, {"captions"});
    const Value position = net_.input("position", DType::kI64, {1});
    declare_caches();
    read_sizes(ids, parents, position);

    Value x = embed(ids, position);
    for (int64_t i = 0; i < text_.depth; ++i) {
      const std::string layer = text_layer(i);
      x = add_and_norm(x, self_attention(x, i), layer + ".attention.output", text_.width);
      x = add_and_norm(x, cross_attention(x, i), layer + ".crossattention.output", text_.width);
      const int64_t hidden = net_.width_of(layer + ".intermediate.dense");
      const Value y = net_.activation(net_.linear(x, layer + ".intermediate.dense", text_.width, hidden), activation_);
      x = add_and_norm(x, y, layer + ".output", hidden);
    }
    const Value logits = predict(x);
    net_.output("log_probs", net_.op("LogSoftmax", {logits}, {{"axis", int64_t{1}}}));
    net_.output("best_ids", net_.op("ArgMax", {logits}, {{"axis", int64_t{1}}, {"keepdims", int64_t{0}}}), DType::kI64);
    return std::move(net_).finish();
  }

 private:
  void declare_caches() {
    const int64_t tokens = image_positions(net_)[1];
    for (int64_t i = 0; i < text_.depth; ++i) {
      for (const char* kind : {"key", "value"}) {
        net_.input(cache_name("cross", i, kind), DType::kF32, {"pictures", text_.heads, tokens, text_.head_size});
        net_.input(cache_name("past", i, kind), DType::kF32, {"rows", text_.heads, "slots", text_.head_size});
      }
    }
  }

  void read_sizes(const Value& ids, const Value& parents, const Value& position) {
    net_.enter("cache");
    const Value sizes = net_.op("Shape", {ids});
    const Value head = net_.integers({text_.heads, text_.head_size});
    by_picture_ = net_.concat({sizes, head}, 0);
    cross_shape_ = net_.concat(
        {net_.slice(sizes, 0, 0, 1), net_.integers({text_.heads, image_positions(net_)[1], text_.head_size})}, 0);
    const Value captions = net_.op("Shape", {net_.reshape(ids, {-1})});
    parents_ = net_.op("Reshape", {parents, captions});

    const Value first_cache = net_.op("Shape", {cache_name("past", 0, "key")});
    cache_shape_ = net_.concat({captions, net_.slice(first_cache, 0, 1, 4)}, 0);
    const Value slots =
        net_.op("Range", {net_.integer(0), net_.gather(first_cache, 0, net_.integer(2)), net_.integer(1)});
    is_past_ = net_.reshape(net_.op("Less", {slots, position}), {-1, 1});
    mask_ = net_.op("Where", {net_.op("Greater", {slots, position}), net_.scalar(kMasked), net_.scalar(0)});
  }

  /// The cast lets a caller declare the caches in 16 bits.
  Value read_cache(const Value& cache, const Value& shape) {
    return net_.op("Reshape", {net_.op("Cast", {cache}, {{"to", onnx_type_code(DType::kF32)}}), shape});
  }

  Value embed(const Value& ids, const Value& position) {
    net_.enter("text_decoder.bert.embeddings");
    words_ = net_.parameter(kWords, {vocabulary_, text_.width});
    const Value positions = net_.parameter(kPositions, {net_.shape_of(kPositions, 2)[0], text_.width});
    const Value x = net_.add(net_.gather(words_, 0, net_.reshape(ids, {-1})), net_.gather(positions, 0, position));
    return net_.layer_norm(x, "text_decoder.bert.embeddings.LayerNorm", text_.width, epsilon_);
  }

  Value self_attention(const Value& x, int64_t index) {
    const std::string layer = text_layer(index) + ".attention.self";
    const auto project = [&](const char* kind) {
      return net_.reshape(net_.linear(x, layer + "." + kind, text_.width, text_.width),
                          {-1, text_.heads, 1, text_.head_size});
    };
    // Later slots get the new row too. They are masked, and need only be finite.
    const auto extend = [&](const char* kind) {
      const Value row = project(kind);
      const Value past = read_cache(net_.gather(cache_name("past", index, kind), 0, parents_), cache_shape_);
      Value present = net_.op("Where", {is_past_, past, row});
      net_.output(cache_name("present", index, kind), present);
      return present;
    };
    const Value q = project("query");
    const Value k = extend("key");
    const Value v = extend("value");
    net_.enter(layer);
    return net_.reshape(net_.attention(q, k, v, 4, text_.head_size, mask_), {-1, text_.width});
  }

  /// A picture's beams are the queries of one attention.
  Value cross_attention(const Value& x, int64_t index) {
    const std::string layer = text_layer(index) + ".crossattention.self";
    Value q = net_.linear(x, layer + ".query", text_.width, text_.width);
    net_.enter(layer);
    q = net_.transpose(net_.op("Reshape", {q, by_picture_}), {0, 2, 1, 3});
    const Value k = read_cache(cache_name("cross", index, "key"), cross_shape_);
    const Value v = read_cache(cache_name("cross", index, "value"), cross_shape_);
    return net_.reshape(net_.transpose(net_.attention(q, k, v, 4, text_.head_size), {0, 2, 1, 3}), {-1, text_.width});
  }

  Value add_and_norm(const Value& x, const Value& y, const std::string& layer, int64_t inputs) {
    const Value sum = net_.add(net_.linear(y, layer + ".dense", inputs, text_.width), x);
    return net_.layer_norm(sum, layer + ".LayerNorm", text_.width, epsilon_);
  }

  /// A file may hold tied weights under either of their names, or under both.
  Value predict(Value x) {
    const std::string layer = "text_decoder.cls.predictions";
    x = net_.activation(net_.linear(x, layer + ".transform.dense", text_.width, text_.width), activation_);
    x = net_.layer_norm(x, layer + ".transform.LayerNorm", text_.width, epsilon_);
    net_.enter(layer);
    const std::string own = layer + ".decoder.weight";
    const Value weights = net_.has(own) ? net_.parameter(own, {vocabulary_, text_.width}) : words_;
    const std::string bias = layer + (net_.has(layer + ".decoder.bias") ? ".decoder.bias" : ".bias");
    return net_.add(net_.op("MatMul", {x, net_.transpose(weights, {1, 0})}), net_.parameter(bias, {vocabulary_}));
  }

  Layers net_;
  TextGeometry text_;
  int64_t vocabulary_;
  double epsilon_;
  std::string activation_;
  Value words_;
  /// Inputs are reshaped to these, so that the contract demands equal sizes where broadcasting would let 1 through.
  Value by_picture_;
  Value cross_shape_;
  Value cache_shape_;
  Value parents_;
  Value is_past_;
  Value mask_;
};

int64_t rows_of(const Graph& graph, const std::string& weight) {
  const auto table = graph.weights.find(weight);
  if (table == graph.weights.end()) fail("the weight '{}' is missing", weight);
  return table->second.shape().at(0);
}

}  // namespace

Graph build_decoder(const Checkpoint& checkpoint) { return Decoder(checkpoint).build(); }

int64_t position_count(const Graph& decoder) { return rows_of(decoder, kPositions); }

int64_t vocabulary_size(const Graph& decoder) { return rows_of(decoder, kWords); }

}  // namespace pliant::blip
