#include "interop/export/rewrites.h"

#include <algorithm>
#include <utility>

#include "base/element.h"
#include "interop/attributes.h"
#include "interop/export/editing.h"

namespace pliant::interop {
namespace {

const Graph* branch_taken(const Node& node, const KnownShapes& known) {
  if (node.op != "If" || !known.rules().example) return nullptr;
  const auto is_known = [&](const std::string& name) { return name.empty() || known.find(name) != nullptr; };
  const TracedValue* condition = known.find(node.inputs[0]);
  if (condition == nullptr || !condition->elements || !std::ranges::all_of(node.outputs, is_known)) return nullptr;
  if (needs_a_run(known.rules().variant->trace(), *condition->elements)) return nullptr;
  const bool then = evaluate(condition->elements->front(), *known.rules().example) != 0;
  return attribute_or<std::shared_ptr<const Graph>>(node, then ? "then_branch" : "else_branch", nullptr).get();
}

/// Branches of different Ifs may use the same names, so all of this one's are new.
void inline_branch(const Node& node, const Graph& body, FreshNames& fresh, Graph& graph) {
  Renaming names;
  for (const auto& [name, weight] : body.weights) graph.weights.emplace(names[name] = fresh(name), weight);
  for (Node inner : body.nodes) {
    for (const std::string& output : inner.outputs) {
      if (!output.empty()) names[output] = fresh(output);
    }
    rename(inner, names);
    graph.nodes.push_back(std::move(inner));
  }
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    const std::string& result = body.outputs[i].name;
    if (node.outputs[i].empty()) continue;
    graph.nodes.push_back(
        {fresh(node.name), "Identity", "", {names.contains(result) ? names[result] : result}, {node.outputs[i]}});
  }
}

Tensor narrowed(const Tensor& wide) {
  Tensor narrow(DType::kI32, wide.shape());
  for (int64_t i = 0; i < wide.count(); ++i) {
    write_integer(DType::kI32, narrow.data(), i,
                  std::clamp(read_integer(DType::kI64, wide.data(), i), -kLargestAxis, kLargestAxis));
  }
  return narrow;
}

}  // namespace

std::optional<Graph> inline_branches(const Graph& graph, const KnownShapes& known) {
  if (std::ranges::none_of(graph.nodes, [&](const Node& node) { return branch_taken(node, known) != nullptr; }))
    return std::nullopt;
  Graph inlined = graph;
  inlined.nodes.clear();
  FreshNames fresh(graph);
  for (const Node& node : graph.nodes) {
    const Graph* body = branch_taken(node, known);
    body != nullptr ? inline_branch(node, *body, fresh, inlined) : inlined.nodes.push_back(node);
  }
  return inlined;
}

void remove_identities(Graph& graph) {
  std::unordered_set<std::string> outputs;
  for (const Port& output : graph.outputs) outputs.insert(output.name);
  // The values that may take an output's name: a node makes them, and they are no output themselves.
  std::unordered_set<std::string> inner;
  Renaming sources;
  Renaming output_names;
  std::vector<Node> kept;
  for (Node& node : graph.nodes) {
    rename(node, sources);
    if (node.op == "Identity" && !outputs.contains(node.outputs[0])) {
      sources[node.outputs[0]] = node.inputs[0];
    } else if (node.op == "Identity" && inner.erase(node.inputs[0]) > 0) {
      output_names[node.inputs[0]] = node.outputs[0];
    } else {
      for (const std::string& output : node.outputs) {
        if (!outputs.contains(output)) inner.insert(output);
      }
      kept.push_back(std::move(node));
    }
  }
  for (Node& node : kept) rename(node, output_names);
  graph.nodes = std::move(kept);
}

void narrow_indices(Graph& graph) {
  FreshNames fresh(graph);
  Renaming made;
  const auto is_wide = [&](const std::string& name) {
    return graph.weights.contains(name) && graph.weights.at(name).type() == DType::kI64;
  };
  for (Node& node : graph.nodes) {
    const bool is_gather = node.op == "Gather" || node.op == "GatherElements";
    if (!is_gather && node.op != "Slice") continue;
    const std::span<std::string> indices = std::span(node.inputs).subspan(1);
    // A Slice's starts, ends, axes and steps must be of one type.
    const bool are_constant =
        std::ranges::all_of(indices, [&](const std::string& name) { return name.empty() || is_wide(name); });
    for (std::string& name : indices) {
      if (!is_wide(name)) continue;
      const auto [entry, is_new] = made.try_emplace(name + (are_constant ? "/int32" : "/clamped"));
      if (is_new) {
        const Tensor narrow = narrowed(graph.weights.at(name));
        graph.weights.emplace(entry->second = fresh(entry->first),
                              are_constant ? narrow : narrow.converted(DType::kI64));
      }
      name = entry->second;
    }
  }
}

}  // namespace pliant::interop
