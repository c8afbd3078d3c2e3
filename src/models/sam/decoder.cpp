#include <numbers>

#include "base/fail.h"
#include "models/sam/sam.h"

namespace pliant::sam {
namespace {

using Value = Layers::Value;

constexpr const char* kMaskTokens = "mask_decoder.mask_tokens.weight";
constexpr double kUpscaleEpsilon = 1e-6;
constexpr double kFinalEpsilon = 1e-5;
constexpr int64_t kHypernetworkDepth = 3;

/// Tokens [objects, count, width], and the encoding of their places that queries and keys add to them.
struct Sequence {
  Value tokens;
  Value places;
};

/// The prompt encoder and the mask decoder. The image's tokens have one row for all objects until the first layer
/// lets a prompt change them, so the work before that is shared.
class Decoder {
 public:
  explicit Decoder(const Checkpoint& checkpoint)
      : net_("decoder", checkpoint),
        geometry_(geometry_of(net_)),
        width_(geometry_.embedding_width),
        mask_count_(net_.shape_of(kMaskTokens, 2)[0]),
        heads_(net_.config().integer("mask_decoder_config.num_attention_heads", 8, 1, 1024)),
        epsilon_(net_.config().real("mask_decoder_config.layer_norm_eps", 1e-6)) {}

  Graph build() && {
    const int64_t grid = geometry_.grid;
    const Value embeddings = net_.input("image_embeddings", DType::kF32, {1, width_, grid, grid});
    const Value coordinates = net_.input("point_coords", DType::kF32, {"objects", "points", 2});
    const Value labels = net_.input("point_labels", DType::kF32, {"objects", "points"});
    const Value wanted = net_.input("mask_indices", DType::kI64, {"masks"});

    Sequence image = image_sequence(embeddings);
    Sequence prompt = prompt_sequence(coordinates, labels);
    const int64_t depth = net_.config().integer("mask_decoder_config.num_hidden_layers", 2, 1, 1024);
    if (net_.has(layer_name(depth) + ".self_attn.q_proj.weight")) {
      fail("config.json gives the decoder {} layers, but the weights hold '{}' too", depth, layer_name(depth));
    }
    for (int64_t i = 0; i < depth; ++i) two_way_layer(prompt, image, layer_name(i), i == 0);
    attend(prompt, image, "mask_decoder.transformer.final_attn_token_to_image");
    const Value tokens =
        net_.layer_norm(prompt.tokens, "mask_decoder.transformer.layer_norm_final_attn", width_, kFinalEpsilon);

    net_.output("low_res_masks", masks(image.tokens, tokens, wanted));
    net_.output("iou_predictions", scores(tokens, wanted));
    return std::move(net_).finish();
  }

 private:
  static std::string layer_name(int64_t index) { return fmt::format("mask_decoder.transformer.layers.{}", index); }

  /// Random Fourier features of [rows, count, 2] points that run from -1 to 1 across the image. The product with the
  /// two rows of frequencies is spelled element by element, so that no coordinate is ever stored in half precision.
  Value encode_places(const Value& points) {
    const char* name = "shared_image_embedding.positional_embedding";
    if (!net_.has(name) && net_.has("prompt_encoder.shared_embedding.positional_embedding")) {
      name = "prompt_encoder.shared_embedding.positional_embedding";  // tied, and saved under either name
    }
    const Value frequencies = net_.parameter(name, {2, width_ / 2});
    const Value across = net_.multiply(net_.slice(points, 2, 0, 1), net_.slice(frequencies, 0, 0, 1));
    const Value down = net_.multiply(net_.slice(points, 2, 1, 2), net_.slice(frequencies, 0, 1, 2));
    const Value angles = net_.multiply(net_.add(across, down), net_.scalar(2 * std::numbers::pi_v<float>));
    return net_.concat({net_.op("Sin", {angles}), net_.op("Cos", {angles})}, 2);
  }

  Sequence image_sequence(const Value& embeddings) {
    net_.enter("image");
    const int64_t grid = geometry_.grid;
    const auto centre = [&](int64_t cell) { return static_cast<float>(2 * cell + 1) / static_cast<float>(grid) - 1; };
    std::vector<float> centres;
    for (int64_t i = 0; i < grid * grid; ++i) centres.insert(centres.end(), {centre(i % grid), centre(i / grid)});
    const Value tokens = net_.transpose(net_.reshape(embeddings, {1, width_, grid * grid}), {0, 2, 1});
    return {net_.add(tokens, net_.parameter("prompt_encoder.no_mask_embed.weight", {1, width_})),
            encode_places(net_.constant(Tensor::of({1, grid * grid, 2}, centres)))};
  }

  Value embed_points(const Value& coordinates, const Value& labels) {
    const auto size = static_cast<float>(geometry_.image_size);
    const Value centres = net_.add(coordinates, net_.scalar(0.5F));
    Value points = encode_places(net_.add(net_.multiply(centres, net_.scalar(2 / size)), net_.scalar(-1)));
    // Joining them makes the model demand a label for every point, where broadcasting would let too few pass.
    const Value labelled = net_.concat({coordinates, net_.op("Unsqueeze", {labels, net_.integers({2})})}, 2);
    const Value column = net_.slice(labelled, 2, 2, 3);
    const auto where_label = [&](int label, const Value& value) {
      return net_.op("Where", {net_.op("Equal", {column, net_.scalar(static_cast<float>(label))}), value, points});
    };
    points = where_label(kPadding, net_.parameter("prompt_encoder.not_a_point_embed.weight", {1, width_}));
    for (const int label : {kBackground, kForeground, kBoxTopLeft, kBoxBottomRight}) {
      const Value meaning = net_.parameter(fmt::format("prompt_encoder.point_embed.{}.weight", label), {1, width_});
      points = where_label(label, net_.add(points, meaning));
    }
    return points;
  }

  /// A token for the scores, one for each mask, then the points.
  Sequence prompt_sequence(const Value& coordinates, const Value& labels) {
    net_.enter("prompt_encoder");
    const Value outputs = net_.concat({net_.parameter("mask_decoder.iou_token.weight", {1, width_}),
                                       net_.parameter(kMaskTokens, {mask_count_, width_})},
                                      0);
    const Value objects = net_.slice(net_.op("Shape", {coordinates}), 0, 0, 1);
    const Value repeated = net_.op("Expand", {outputs, net_.concat({objects, net_.integers({1, 1})}, 0)});
    const Value tokens = net_.concat({repeated, embed_points(coordinates, labels)}, 1);
    return {tokens, tokens};
  }

  Value attention(const Value& queries, const Value& keys, const Value& values, const std::string& layer) {
    const int64_t inner = net_.width_of(layer + ".q_proj");
    if (inner % heads_ != 0) {
      fail("the weight '{}.q_proj.weight' has {} rows, which do not divide into {} heads", layer, inner, heads_);
    }
    const auto project = [&](const Value& x, const char* name) {
      const Value projected = net_.linear(x, layer + name, width_, inner);
      return net_.transpose(net_.reshape(projected, {0, 0, heads_, inner / heads_}), {0, 2, 1, 3});
    };
    const Value q = project(queries, ".q_proj");
    const Value k = project(keys, ".k_proj");
    const Value v = project(values, ".v_proj");
    net_.enter(layer);
    const Value mixed = net_.transpose(net_.attention(q, k, v, 4, inner / heads_), {0, 2, 1, 3});
    return net_.linear(net_.reshape(mixed, {0, 0, inner}), layer + ".out_proj", inner, width_);
  }

  /// Adds to `target` what it finds in `source`.
  void attend(Sequence& target, const Sequence& source, const std::string& layer) {
    net_.enter(layer);
    const Value queries = placed(target);
    const Value keys = placed(source);
    target.tokens = net_.add(target.tokens, attention(queries, keys, source.tokens, layer));
  }

  /// Two attentions in a row often need the same sum.
  Value placed(const Sequence& sequence) {
    Value& sum = placed_[sequence.tokens];
    if (sum.empty()) sum = net_.add(sequence.tokens, sequence.places);
    return sum;
  }

  void two_way_layer(Sequence& prompt, Sequence& image, const std::string& layer, bool first) {
    const auto normalise = [&](Sequence& sequence, int index) {
      sequence.tokens =
          net_.layer_norm(sequence.tokens, fmt::format("{}.layer_norm{}", layer, index), width_, epsilon_);
    };
    if (first) {
      prompt.tokens = attention(prompt.tokens, prompt.tokens, prompt.tokens, layer + ".self_attn");
    } else {
      attend(prompt, prompt, layer + ".self_attn");
    }
    normalise(prompt, 1);
    attend(prompt, image, layer + ".cross_attn_token_to_image");
    normalise(prompt, 2);

    const int64_t hidden = net_.width_of(layer + ".mlp.lin1");
    Value y = net_.linear(prompt.tokens, layer + ".mlp.lin1", width_, hidden);
    y = net_.activation(y, net_.config().text("mask_decoder_config.hidden_act", "relu"));
    prompt.tokens = net_.add(prompt.tokens, net_.linear(y, layer + ".mlp.lin2", hidden, width_));
    normalise(prompt, 3);

    attend(image, prompt, layer + ".cross_attn_image_to_token");
    normalise(image, 4);
  }

  Value perceptron(Value x, const std::string& layer, int64_t depth, int64_t outputs) {
    const int64_t hidden = net_.width_of(layer + ".proj_in");
    x = net_.activation(net_.linear(x, layer + ".proj_in", width_, hidden), "relu");
    for (int64_t i = 0; i < depth - 2; ++i) {
      x = net_.activation(net_.linear(x, fmt::format("{}.layers.{}", layer, i), hidden, hidden), "relu");
    }
    return net_.linear(x, layer + ".proj_out", hidden, outputs);
  }

  /// A 2x2 transposed convolution of stride 2 turns each token into four. As a matrix product it leaves those four
  /// side by side; `masks` puts pixels in their places at the end, when they have the fewest channels.
  Value upscale(const Value& tokens, const std::string& layer, int64_t inputs, int64_t outputs) {
    net_.enter(layer);
    const Value kernel = net_.transpose(net_.parameter(layer + ".weight", {inputs, outputs, 2, 2}), {0, 2, 3, 1});
    const Value bias = net_.parameter(layer + ".bias", {outputs});
    const Value product = net_.op("MatMul", {tokens, net_.reshape(kernel, {inputs, 4 * outputs})});
    return net_.reshape(net_.add(product, net_.concat({bias, bias, bias, bias}, 0)), {0, -1, outputs});
  }

  Value masks(const Value& image, const Value& tokens, const Value& wanted) {
    const int64_t middle = net_.shape_of("mask_decoder.upscale_conv1.weight", 4)[1];
    const int64_t channels = net_.shape_of("mask_decoder.upscale_conv2.weight", 4)[1];
    Value pixels = upscale(image, "mask_decoder.upscale_conv1", width_, middle);
    pixels =
        net_.activation(net_.layer_norm(pixels, "mask_decoder.upscale_layer_norm", middle, kUpscaleEpsilon), "gelu");
    pixels = net_.activation(upscale(pixels, "mask_decoder.upscale_conv2", middle, channels), "gelu");

    std::vector<Value> filters;
    for (int64_t i = 0; i < mask_count_; ++i) {
      const std::string layer = fmt::format("mask_decoder.output_hypernetworks_mlps.{}", i);
      net_.enter(layer);
      filters.push_back(perceptron(net_.slice(tokens, 1, i + 1, i + 2), layer, kHypernetworkDepth, channels));
    }
    net_.enter("mask_decoder");
    const Value chosen = net_.gather(net_.concat(filters, 1), 1, wanted);
    const Value logits = net_.op("MatMul", {chosen, net_.transpose(pixels, {0, 2, 1})});
    const int64_t grid = geometry_.grid;
    // [objects, masks, y, x, y1, x1, y2, x2] -> [objects, masks, y, y1, y2, x, x1, x2]
    const Value ordered =
        net_.transpose(net_.reshape(logits, {0, 0, grid, grid, 2, 2, 2, 2}), {0, 1, 2, 4, 6, 3, 5, 7});
    return net_.reshape(ordered, {0, 0, 4 * grid, 4 * grid});
  }

  Value scores(const Value& tokens, const Value& wanted) {
    const std::string layer = "mask_decoder.iou_prediction_head";
    const int64_t depth = net_.config().integer("mask_decoder_config.iou_head_depth", 3, 2, 1024);
    net_.enter(layer);
    return net_.gather(perceptron(net_.gather(tokens, 1, net_.integer(0)), layer, depth, mask_count_), 1, wanted);
  }

  Layers net_;
  Geometry geometry_;
  int64_t width_;
  int64_t mask_count_;
  int64_t heads_;
  double epsilon_;
  std::map<Value, Value> placed_;
};

}  // namespace

int64_t mask_count(const Graph& decoder) { return decoder.weights.at(kMaskTokens).shape().at(0); }

Graph build_decoder(const Checkpoint& checkpoint) { return Decoder(checkpoint).build(); }

}  // namespace pliant::sam
