#include "models/blip/blip.h"

#include <set>

#include "base/fail.h"
#include "base/text.h"

namespace pliant::blip {
namespace {

constexpr const char* kTextLayers = "text_decoder.bert.encoder.layer";

/// The BLIP models that match pictures with texts or answer questions have the same model_type.
void check_writes_captions(const Checkpoint& checkpoint) {
  std::set<std::string> parts;
  for (const auto& [name, weight] : checkpoint.weights) parts.insert(name.substr(0, name.find('.')));
  if (parts.contains("vision_model") && parts.contains("text_decoder") && !parts.contains("text_encoder")) return;
  fail(
      "expected a BLIP that writes captions (BlipForConditionalGeneration), whose weights are under 'text_decoder' and "
      "'vision_model', but found {}",
      parts.empty() ? "no weights" : "weights under " + quoted_list({parts.begin(), parts.end()}));
}

}  // namespace

std::vector<Graph> build(const Checkpoint& checkpoint) {
  check_writes_captions(checkpoint);
  return {build_encoder(checkpoint), build_decoder(checkpoint)};
}

std::string cache_name(std::string_view cache, int64_t layer, std::string_view kind) {
  return fmt::format("{}.{}.{}", cache, layer, kind);
}

TextGeometry::TextGeometry(const Layers& layers)
    : depth(count_layers(layers, kTextLayers, "attention.self.query.weight")),
      width(layers.width_of(text_layer(0) + ".attention.self.query")),
      heads(count_heads(layers, "text_config.num_attention_heads", 8, width)),
      head_size(width / heads) {}

std::string text_layer(int64_t index) { return fmt::format("{}.{}", kTextLayers, index); }

const Shape& image_positions(const Layers& layers) {
  return layers.shape_of("vision_model.embeddings.position_embedding", 3);
}

int64_t count_layers(const Layers& layers, const std::string& stem, const std::string& member) {
  const auto has = [&](int64_t index) { return layers.has(fmt::format("{}.{}.{}", stem, index, member)); };
  int64_t count = 0;
  while (has(count)) ++count;
  if (count == 0 || has(count + 1)) fail("the weight '{}.{}.{}' is missing", stem, count, member);
  return count;
}

int64_t count_heads(const Layers& layers, const std::string& key, int64_t fallback, int64_t width) {
  const int64_t heads = layers.config().integer(key, fallback, 1, 1024);
  if (width % heads != 0) fail("'{}' is {}, which does not divide the weights' width of {}", key, heads, width);
  return heads;
}

}  // namespace pliant::blip
