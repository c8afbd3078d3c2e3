#pragma once

#include "graph/graph.h"
#include "pliant/engine.h"

// The times of a plan's steps, as `bench` shows them.
namespace pliant::cli {

/// The time of the steps whose main node this is.
struct NodeTime {
  std::string node;
  /// Empty for a step that no node of the graph asked for, such as a copy to an output.
  std::string op;
  double milliseconds = 0;
  /// The other nodes that ran inside those steps.
  std::vector<std::string> fused;
};

/// The slowest first.
std::vector<NodeTime> times_by_node(const Graph& graph, const std::vector<StepTime>& steps);

std::string step_table(const std::vector<StepTime>& steps);
std::string node_table(const std::vector<NodeTime>& nodes);

}  // namespace pliant::cli
