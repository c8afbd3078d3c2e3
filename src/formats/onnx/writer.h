#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "graph/graph.h"

namespace pliant {

/// A model's metadata_props, where exporters keep such things as class names.
using OnnxMetadata = std::vector<std::pair<std::string, std::string>>;

struct OnnxExtras {
  /// The types and shapes of values inside the graph.
  std::vector<Port> annotations;
  OnnxMetadata metadata;
  /// Puts the large weights in a second file even if they would fit.
  bool external_data = false;
};

/// Replaces the file in one step. Protobuf cannot pass 2 GiB, so the weights of a larger model go to `path` + ".data".
/// Returns that file's path if it was written.
std::string write_onnx(const std::string& path, const Graph& graph, const OnnxExtras& extras = {});

/// From the bytes of an ONNX file.
OnnxMetadata read_onnx_metadata(std::string_view bytes);

}  // namespace pliant
