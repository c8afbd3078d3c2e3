#include "interop/export/editing.h"

#include <algorithm>

#include "graph/builder.h"
#include "graph/pruning.h"
#include "graph/subgraphs.h"

namespace pliant::interop {
namespace {

void rename(std::string& name, const Renaming& names) {
  if (const auto found = names.find(name); found != names.end()) name = found->second;
}

}  // namespace

FreshNames::FreshNames(const Graph& graph) {
  for (const Graph* each : graphs_within(graph)) {
    for (const Port& input : each->inputs) taken_.insert(input.name);
    for (const auto& [name, weight] : each->weights) taken_.insert(name);
    for (const Node& node : each->nodes) {
      taken_.insert(node.name);
      taken_.insert(node.outputs.begin(), node.outputs.end());
    }
  }
}

std::string FreshNames::operator()(const std::string& stem) {
  std::string name = stem;
  while (!taken_.insert(name).second) name = stem + "_" + std::to_string(++serials_[stem]);
  return name;
}

void rename(Node& node, const Renaming& names) {
  if (!bodies_of(node).empty()) {
    Renaming outer;
    for (const std::string& name : values_read(node)) {
      if (const auto found = names.find(name); found != names.end()) outer.insert(*found);
    }
    for (auto& [key, attribute] : node.attributes) {
      auto* body = std::get_if<std::shared_ptr<const Graph>>(&attribute);
      if (body == nullptr || outer.empty()) continue;
      Graph renamed = **body;
      for (Node& inner : renamed.nodes) rename(inner, outer);
      for (Port& output : renamed.outputs) rename(output.name, outer);
      *body = std::make_shared<const Graph>(std::move(renamed));
    }
  }
  for (std::string& name : node.inputs) rename(name, names);
  for (std::string& name : node.outputs) rename(name, names);
}

void remove_unused(Graph& graph) {
  const std::unordered_set<std::string> needed = drop_unused_nodes(graph);
  std::erase_if(graph.weights, [&](const auto& weight) { return !needed.contains(weight.first); });
}

}  // namespace pliant::interop
