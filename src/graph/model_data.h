#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "shape/dim.h"

namespace pliant {

/// What a Model holds.
struct ModelData {
  /// The file or id that it came from, for messages.
  std::string source;
  std::vector<Graph> graphs;
  /// What a task needs besides the graphs, such as preprocessing, by name.
  std::map<std::string, std::string> assets;
  std::shared_ptr<DimPool> dims = std::make_shared<DimPool>();
  /// Throws if one of the graph's weights differs from the checksum that its file gives. Call it before reading more
  /// of the weights than a contract does.
  std::function<void(const Graph&)> verify_weights = [](const Graph&) {};

  /// An empty name picks the only graph. Throws if there is none of that name, or several to choose from.
  const Graph& graph(const std::string& name) const;
};

}  // namespace pliant
