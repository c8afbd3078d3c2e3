#pragma once

#include <string>
#include <unordered_set>

#include "graph/graph.h"

namespace pliant {

/// Drops the nodes that no output needs. Returns the names of the values that are still read.
std::unordered_set<std::string> drop_unused_nodes(Graph& graph);

}  // namespace pliant
