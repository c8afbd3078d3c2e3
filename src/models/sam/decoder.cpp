#include <algorithm>
#include <numbers>

#include "base/fail.h"
#include "models/sam/parts.h"

namespace pliant::sam {
namespace {

using Value = Layers::Value;

constexpr const char* kMaskTokens = "mask_decoder.mask_tokens.weight";
constexpr const char* kLayers = "mask_decoder.transformer.layers";
/// Of the norms that follow a convolution.
constexpr double kPixelEpsilon = 1e-6;

/// Tokens [objects, count, width], and the encoding of their places that queries and keys add to them.
struct Sequence {
  Value tokens;
  Value places;
};

/// The prompt encoder and the mask decoder. The image's tokens have one row for all objects until the first layer
/// lets a prompt change them, so the work before that is shared.
class Decoder {
 public:
  Decoder(const Checkpoint& checkpoint, const Design& design, bool takes_masks)
      : net_(takes_masks ? "refiner" : "decoder", checkpoint),
        weights_(checkpoint.weights),
        design_(design),
        names_(design.names),
        takes_masks_(takes_masks),
        width_(net_.shape_of(kMaskTokens, 2)[1]),
        mask_count_(net_.shape_of(kMaskTokens, 2)[0]),
        heads_(net_.config().integer("mask_decoder_config.num_attention_heads", 8, 1, 1024)) {}

  Graph build() && {
    const int64_t grid = design_.grid;
    const Value embeddings = net_.input("image_embeddings", DType::kF32, {1, width_, grid, grid});
    const Value coordinates = net_.input("point_coords", DType::kF32, {"objects", "points", 2});
    const Value labels = net_.input("point_labels", DType::kF32, {"objects", "points"});
    const Value wanted = net_.input("mask_indices", DType::kI64, {"masks"});

    Sequence image = image_sequence(embeddings);
    Sequence prompt = prompt_sequence(coordinates, labels);
    const int64_t depth = std::max(list_length(weights_, kLayers),
                                   net_.config().integer("mask_decoder_config.num_hidden_layers", 1, 1, 1024));
    for (int64_t i = 0; i < depth; ++i) two_way_layer(prompt, image, fmt::format("{}.{}", kLayers, i), i == 0);
    attend(prompt, image, "mask_decoder.transformer.final_attn_token_to_image");
    const Value tokens =
        net_.layer_norm(prompt.tokens, fmt::format("mask_decoder.transformer.{}_final_attn", names_.norm), width_,
                        design_.final_epsilon);

    net_.output("low_res_masks", masks(image.tokens, tokens, wanted));
    net_.output("iou_predictions", scores(tokens, wanted));
    return std::move(net_).finish();
  }

 private:
  /// Random Fourier features of [rows, count, 2] points that run from -1 to 1 across the image. The product with the
  /// two rows of frequencies is spelled element by element, so that no coordinate is ever stored in half precision.
  Value encode_places(const Value& points) {
    const std::string& name =
        names_.frequencies[!net_.has(names_.frequencies[0]) && net_.has(names_.frequencies[1]) ? 1 : 0];
    const Value frequencies = net_.parameter(name, {2, width_ / 2});
    const Value across = net_.multiply(net_.slice(points, 2, 0, 1), net_.slice(frequencies, 0, 0, 1));
    const Value down = net_.multiply(net_.slice(points, 2, 1, 2), net_.slice(frequencies, 0, 1, 2));
    const Value angles = net_.multiply(net_.add(across, down), net_.scalar(2 * std::numbers::pi_v<float>));
    return net_.concat({net_.op("Sin", {angles}), net_.op("Cos", {angles})}, 2);
  }

  Sequence image_sequence(const Value& embeddings) {
    net_.enter("image");
    const int64_t grid = design_.grid;
    const auto centre = [&](int64_t cell) { return static_cast<float>(2 * cell + 1) / static_cast<float>(grid) - 1; };
    std::vector<float> centres;
    for (int64_t i = 0; i < grid * grid; ++i) centres.insert(centres.end(), {centre(i % grid), centre(i / grid)});
    const Value tokens = net_.transpose(net_.reshape(embeddings, {1, width_, grid * grid}), {0, 2, 1});
    const Value masks = takes_masks_
                            ? embed_masks(net_.input("mask_input", DType::kF32, {"objects", 1, 4 * grid, 4 * grid}))
                            : net_.parameter("prompt_encoder.no_mask_embed.weight", {1, width_});
    return {net_.add(tokens, masks), encode_places(net_.constant(Tensor::of({1, grid * grid, 2}, centres)))};
  }

  /// Two 2x2 convolutions of stride 2 and a 1x1 one make a token of each 4x4 logits. With those 16 side by side, each
  /// is a matrix product.
  Value embed_masks(const Value& logits) {
    const int64_t grid = design_.grid;
    // [objects, y, y1, y2, x, x1, x2] -> [objects, y, x, y1, x1, y2, x2]
    Value x = net_.transpose(net_.reshape(logits, {0, grid, 2, 2, grid, 2, 2}), {0, 1, 4, 2, 5, 3, 6});
    int64_t inputs = 1;
    for (size_t index = 0; index < names_.mask_embedding.size(); index += 2) {
      const bool last = index + 1 == names_.mask_embedding.size();
      const std::string layer = "prompt_encoder." + names_.mask_embedding[index];
      const int64_t outputs = last ? width_ : net_.shape_of(layer + ".weight", 4)[0];
      const int64_t side = last ? 1 : 2;
      net_.enter(layer);
      const Value kernel =
          net_.transpose(net_.parameter(layer + ".weight", {outputs, inputs, side, side}), {2, 3, 1, 0});
      x = net_.op("MatMul", {net_.reshape(x, {0, -1, side * side * inputs}), net_.reshape(kernel, {-1, outputs})});
      x = net_.add(x, net_.parameter(layer + ".bias", {outputs}));
      if (last) break;
      x = net_.layer_norm(x, "prompt_encoder." + names_.mask_embedding[index + 1], outputs, kPixelEpsilon);
      x = net_.activation(x, "gelu");
      inputs = outputs;
    }
    return x;
  }

  Value embed_points(const Value& coordinates, const Value& labels) {
    const auto size = static_cast<float>(design_.frame);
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
      const Value meaning = net_.parameter(fmt::format("{}.{}.weight", names_.point_meanings, label), {1, width_});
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
    return net_.projected_attention(queries, keys, values, layer, width_, heads_);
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
      sequence.tokens = net_.layer_norm(sequence.tokens, fmt::format("{}.{}{}", layer, names_.norm, index), width_,
                                        design_.layer_epsilon);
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

  Value perceptron(Value x, const std::string& name, int64_t outputs) {
    std::vector<std::string> layers;
    const int64_t numbered =
        std::max<int64_t>(list_length(weights_, name + ".layers"), names_.names_outer_layers ? 0 : 1);
    if (names_.names_outer_layers) layers.push_back(name + ".proj_in");
    for (int64_t i = 0; i < numbered; ++i) layers.push_back(fmt::format("{}.layers.{}", name, i));
    if (names_.names_outer_layers) layers.push_back(name + ".proj_out");
    int64_t inputs = width_;
    for (const std::string& layer : std::span(layers).first(layers.size() - 1)) {
      const int64_t hidden = net_.width_of(layer);
      x = net_.activation(net_.linear(x, layer, inputs, hidden), "relu");
      inputs = hidden;
    }
    return net_.linear(x, layers.back(), inputs, outputs);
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
    const auto name = [&](size_t index) { return "mask_decoder." + names_.upscaling[index]; };
    const int64_t middle = net_.shape_of(name(0) + ".weight", 4)[1];
    const int64_t channels = net_.shape_of(name(2) + ".weight", 4)[1];
    Value pixels = upscale(image, name(0), width_, middle);
    pixels = net_.activation(net_.layer_norm(pixels, name(1), middle, kPixelEpsilon), "gelu");
    pixels = net_.activation(upscale(pixels, name(2), middle, channels), "gelu");

    std::vector<Value> filters;
    for (int64_t i = 0; i < mask_count_; ++i) {
      const std::string layer = fmt::format("mask_decoder.output_hypernetworks_mlps.{}", i);
      net_.enter(layer);
      filters.push_back(perceptron(net_.slice(tokens, 1, i + 1, i + 2), layer, channels));
    }
    net_.enter("mask_decoder");
    const Value chosen = net_.gather(net_.concat(filters, 1), 1, wanted);
    const Value logits = net_.op("MatMul", {chosen, net_.transpose(pixels, {0, 2, 1})});
    const int64_t grid = design_.grid;
    // [objects, masks, y, x, y1, x1, y2, x2] -> [objects, masks, y, y1, y2, x, x1, x2]
    const Value ordered =
        net_.transpose(net_.reshape(logits, {0, 0, grid, grid, 2, 2, 2, 2}), {0, 1, 2, 4, 6, 3, 5, 7});
    return net_.reshape(ordered, {0, 0, 4 * grid, 4 * grid});
  }

  Value scores(const Value& tokens, const Value& wanted) {
    const std::string layer = "mask_decoder.iou_prediction_head";
    net_.enter(layer);
    return net_.gather(perceptron(net_.gather(tokens, 1, net_.integer(0)), layer, mask_count_), 1, wanted);
  }

  Layers net_;
  const Tensors& weights_;
  const Design& design_;
  const Spelling& names_;
  bool takes_masks_;
  int64_t width_;
  int64_t mask_count_;
  int64_t heads_;
  std::map<Value, Value> placed_;
};

}  // namespace

int64_t mask_count(const Graph& decoder) {
  const auto tokens = decoder.weights.find(kMaskTokens);
  if (tokens == decoder.weights.end()) fail("the decoder takes 'mask_indices', but has no weight '{}'", kMaskTokens);
  return tokens->second.shape().at(0);
}

Graph build_decoder(const Checkpoint& checkpoint, const Design& design, bool takes_masks) {
  return Decoder(checkpoint, design, takes_masks).build();
}

}  // namespace pliant::sam
