#pragma once

#include <array>

#include "models/layers.h"
#include "models/sam/sam.h"

namespace pliant::sam {

/// What a publisher calls SAM's layers, where transformers and Meta differ.
struct Spelling {
  std::string encoder;
  std::string patches;
  std::string blocks;
  /// Inside a block of the encoder or the decoder, before the norm's number.
  std::string norm;
  /// A convolution, a norm, a convolution and a norm.
  std::array<std::string, 4> neck;
  /// The frequencies of the position encoding. They are tied, and saved under either name.
  std::array<std::string, 2> frequencies;
  std::string point_meanings;
  /// Two convolutions that each have a norm, and a last one.
  std::array<std::string, 5> mask_embedding;
  /// A transposed convolution, a norm and another.
  std::array<std::string, 3> upscaling;
  /// Whether a perceptron's first and last layers are proj_in and proj_out, and not numbered with the rest.
  bool names_outer_layers;
};

/// What the graphs of one checkpoint agree on.
struct Design {
  Spelling names;
  /// The side of the square that prompts lie in.
  int64_t frame;
  /// Embeddings along each side.
  int64_t grid;
  /// Of the norms in the decoder's layers, and of the one after them.
  double layer_epsilon;
  double final_epsilon;
};

/// One more than the highest N for which a weight's name starts with "`list`.N.".
int64_t list_length(const Tensors& weights, const std::string& list);

Graph build_vit_encoder(const Checkpoint& checkpoint, const Design& design);
Graph build_efficientvit_encoder(const Checkpoint& checkpoint, const Design& design);
Graph build_decoder(const Checkpoint& checkpoint, const Design& design, bool takes_masks);

}  // namespace pliant::sam
