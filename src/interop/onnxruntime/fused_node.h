#pragma once

#include <map>
#include <mutex>

#include "graph/model_data.h"
#include "interop/onnxruntime/host_api.h"
#include "pliant/engine.h"

namespace pliant::ort {

/// A group of nodes that ONNX Runtime runs as one. It may be run from several threads at once.
class FusedNode : public OrtNodeComputeInfo {
 public:
  FusedNode(const OrtGraph* graph, const OrtNode* node, EngineOptions options);

  /// The patterns of keep_fp32 that match one of its nodes.
  const std::vector<std::string>& kept_in_fp32() const { return options_.keep_fp32; }

 private:
  /// For each input: nothing if it has the shape that ONNX Runtime inferred, else its rank.
  using Ranks = std::vector<std::optional<size_t>>;

  void compute(OrtKernelContext* context);
  const Engine& engine_for(const Ranks& ranks);
  Model model_for(const Ranks& ranks) const;

  Graph graph_;
  EngineOptions options_;
  /// For each port of `graph_`, its place among those of ONNX Runtime's node.
  std::vector<size_t> input_places_;
  std::vector<size_t> output_places_;
  std::mutex mutex_;
  std::map<Ranks, Engine> engines_;
};

}  // namespace pliant::ort
