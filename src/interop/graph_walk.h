#pragma once

#include <vector>

#include "graph/graph.h"

namespace pliant::interop {

/// The subgraphs that a node holds, such as an If's branches.
std::vector<const Graph*> bodies_of(const Node& node);
/// The graph and every subgraph within it, outermost first.
std::vector<const Graph*> graphs_within(const Graph& graph);

/// An attribute's value, or `fallback` if it is absent or of another type.
template <typename T>
T attribute_or(const Node& node, std::string_view name, const T& fallback) {
  const auto found = node.attributes.find(name);
  const T* value = found != node.attributes.end() ? std::get_if<T>(&found->second) : nullptr;
  return value != nullptr ? *value : fallback;
}

}  // namespace pliant::interop
