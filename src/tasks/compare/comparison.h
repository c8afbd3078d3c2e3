#pragma once

#include <string>

#include "contract/graph_contract.h"
#include "pliant/engine.h"
#include "tasks/compare/difference.h"

namespace pliant {

/// A node whose result is off although the values that it reads were not found to be.
struct Parting {
  const Node* node = nullptr;
  std::string value;
  Difference difference;
};

/// One call of one graph, made in two ways.
struct Comparison {
  Model model;
  /// Both name the same graph.
  EngineOptions subject;
  EngineOptions baseline;
  Tensors inputs;
  double tolerance = 0;

  /// Bisects the nodes that lead to `output`, which is off by `found`. Each round compiles and runs both sides, with
  /// one inner value as an output. The node is null if none makes `output`.
  Parting first_parting(const std::string& output, const Difference& found) const;
};

/// The multiply-adds of the graph's products at admitted shapes.
double multiply_adds(const ModelData& model, const Graph& graph, const Admission& admission);

}  // namespace pliant
