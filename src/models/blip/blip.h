#pragma once

#include "models/layers.h"

// BLIP (Li et al., 2022), from a checkpoint of transformers' BlipForConditionalGeneration. Sizes below are the large
// model's. I counts the text model's layers, and KIND is "key" or "value".
namespace pliant::blip {

/// The encoder, then the decoder. Throws for a BLIP that does not write captions.
std::vector<Graph> build(const Checkpoint& checkpoint);

/// pixel_values [pictures, 3, 384, 384] -> image_embeds [pictures, 577, 1024], and what the text model reads of it:
/// cross.I.KIND [pictures, 12, 577, 64].
Graph build_encoder(const Checkpoint& checkpoint);

/// One step of writing. Each of input_ids [pictures, beams] is at position [1] of its caption, and follows the row of
/// past.I.KIND [rows, 12, slots, 64] that parents [pictures * beams] names. A picture's beams share its cross.I.KIND.
/// -> log_probs [pictures * beams, 30524], their argmax best_ids, and present.I.KIND: the caches with this step in.
/// Slots from `position` on are never read, so every step has the same shapes.
Graph build_decoder(const Checkpoint& checkpoint);

/// "past.3.key".
std::string cache_name(std::string_view cache, int64_t layer, std::string_view kind);
/// Read back from the graphs.
int64_t image_size(const Graph& encoder);
int64_t position_count(const Graph& decoder);
int64_t vocabulary_size(const Graph& decoder);

/// What both graphs need to know of the text model.
struct TextGeometry {
  explicit TextGeometry(const Layers& layers);

  int64_t depth;
  int64_t width;
  int64_t heads;
  int64_t head_size;
};

std::string text_layer(int64_t index);
/// [1, tokens, width], as the vision model's result for one picture.
const Shape& image_positions(const Layers& layers);
/// How many of `stem`.0, `stem`.1 and so on have the weight `member`.
int64_t count_layers(const Layers& layers, const std::string& stem, const std::string& member);
/// The number of heads is the one size that no tensor shows, and `key` gives it in config.json.
int64_t count_heads(const Layers& layers, const std::string& key, int64_t fallback, int64_t width);

}  // namespace pliant::blip
