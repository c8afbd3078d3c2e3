#include "graph/pruning.h"

#include <algorithm>

#include "graph/builder.h"

namespace pliant {

std::unordered_set<std::string> drop_unused_nodes(Graph& graph) {
  std::unordered_set<std::string> needed;
  for (const Port& output : graph.outputs) needed.insert(output.name);
  std::vector<Node> kept;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (std::ranges::none_of(node->outputs, [&](const std::string& name) { return needed.contains(name); })) continue;
    for (std::string& name : values_read(*node)) needed.insert(std::move(name));
    kept.push_back(std::move(*node));
  }
  std::ranges::reverse(kept);
  graph.nodes = std::move(kept);
  return needed;
}

}  // namespace pliant
