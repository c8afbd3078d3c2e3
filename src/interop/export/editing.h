#pragma once

#include <string>
#include <unordered_map>
#include <unordered_set>

#include "graph/graph.h"

namespace pliant::interop {

using Renaming = std::unordered_map<std::string, std::string>;

/// Hands out names that no node or value of a graph has, in its subgraphs either.
class FreshNames {
 public:
  explicit FreshNames(const Graph& graph);
  std::string operator()(const std::string& stem);

 private:
  std::unordered_set<std::string> taken_;
  std::unordered_map<std::string, int> serials_;
};

/// Changes the names that a node reads and writes, also where its subgraphs read them.
void rename(Node& node, const Renaming& names);

/// Removes the nodes and weights that no output needs.
void remove_unused(Graph& graph);

}  // namespace pliant::interop
