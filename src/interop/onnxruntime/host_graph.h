#pragma once

#include <span>
#include <unordered_set>

#include "graph/graph.h"
#include "interop/onnxruntime/host_api.h"

namespace pliant::ort {

struct HostNode {
  const OrtNode* handle = nullptr;
  Node node;
  /// Its inputs, and what its bodies take from around it.
  std::vector<std::string> reads;
  /// Why it stays with ONNX Runtime. Empty if nothing speaks against it yet.
  std::string obstacle;
};

/// A graph of ONNX Runtime's in pliant's terms, with the nodes that pliant cannot take.
struct HostGraph {
  std::string name;
  int opset = 0;
  /// Every node comes after those that it reads.
  std::vector<HostNode> nodes;
  /// Every value that is a tensor, with the shape that ONNX Runtime has inferred.
  std::unordered_map<std::string, Port> tensors;
  std::unordered_map<std::string, Tensor> weights;
  std::unordered_set<std::string> outputs;
};

/// ONNX Runtime frees its weights when the call that gave the graph returns.
enum class Weights { kBorrowed, kCopied };

HostGraph read_graph(const OrtGraph* graph, Weights weights);

/// The nodes at these places, in rising order, as a graph of their own. Its inputs are what they read from elsewhere,
/// and its outputs what is read elsewhere. A port that is no tensor has only its name.
Graph cut_out(const HostGraph& host, std::span<const size_t> places);

/// Empty for an absent input or output.
std::string name_of(const OrtValueInfo* value);

}  // namespace pliant::ort
