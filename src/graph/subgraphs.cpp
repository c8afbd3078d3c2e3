#include "graph/subgraphs.h"

namespace pliant {

std::vector<const Graph*> bodies_of(const Node& node) {
  std::vector<const Graph*> bodies;
  for (const auto& [name, attribute] : node.attributes) {
    if (const auto* body = std::get_if<std::shared_ptr<const Graph>>(&attribute)) bodies.push_back(body->get());
  }
  return bodies;
}

std::vector<const Graph*> graphs_within(const Graph& graph) {
  std::vector<const Graph*> graphs{&graph};
  for (size_t next = 0; next < graphs.size(); ++next) {
    for (const Node& node : graphs[next]->nodes) {
      for (const Graph* body : bodies_of(node)) graphs.push_back(body);
    }
  }
  return graphs;
}

}  // namespace pliant
