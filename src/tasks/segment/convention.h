#pragma once

#include <optional>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "pliant/model.h"

namespace pliant {

/// How one of SAM's decoders wants to be called. Exporters differ, and are told apart by the inputs that they declare.
struct Convention {
  /// For messages.
  std::string exporter;
  /// The inputs that come from the encoder, the embeddings first.
  std::vector<Port> features;
  Port points;
  Port labels;
  std::optional<Port> mask;
  std::optional<Port> has_mask;
  /// The built-in decoder computes only the masks that it is asked for.
  bool picks_masks = false;
  /// Set only if the coarse logits cannot be had without the size of the result.
  std::optional<Port> result_size;
  std::string logits;
  std::string scores;
  /// Prompts and answers have an axis of pictures before that of objects.
  bool counts_pictures = false;
  bool adds_padding_point = false;
  bool takes_boxes = true;
  bool stretches = false;
  /// The side of the square that prompts lie in.
  int frame = 0;
};

/// A decoder with only what segmenting needs of it: float32 coarse logits and scores.
struct TrimmedDecoder {
  Model model;
  Convention convention;
};

/// Throws if the graph is not one of SAM's decoders.
TrimmedDecoder trim_decoder(const Model& model, const Graph& graph);

/// "'x' (1x3x?x?) and 'y' (2)"
std::string describe_ports(const std::vector<Port>& ports);
/// The size that a port declares for an axis, if it does.
std::optional<int64_t> declared_size(const Port& port, size_t axis);

}  // namespace pliant
