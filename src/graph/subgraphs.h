#pragma once

#include <vector>

#include "graph/graph.h"

namespace pliant {

/// The subgraphs that a node holds, such as an If's branches.
std::vector<const Graph*> bodies_of(const Node& node);
/// The graph and every subgraph within it, outermost first.
std::vector<const Graph*> graphs_within(const Graph& graph);

}  // namespace pliant
