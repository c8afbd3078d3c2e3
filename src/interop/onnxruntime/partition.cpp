#include "interop/onnxruntime/partition.h"

#include <algorithm>

#include "base/fail.h"
#include "contract/signature.h"
#include "graph/subgraphs.h"
#include "ops/registry.h"
#include "ops/trace.h"

namespace pliant::ort {
namespace {

using Names = std::unordered_set<std::string_view>;

bool reads_any(const HostNode& node, const Names& names) {
  return std::ranges::any_of(node.reads, [&](const std::string& name) { return names.contains(name); });
}

void add_outputs(const HostNode& node, Names& names) {
  for (const std::string& name : node.node.outputs) {
    if (!name.empty()) names.insert(name);
  }
}

/// The first operator of the node or its bodies that pliant lacks, or nothing.
std::string missing_operator(const Node& node) {
  if (find_operator(node) == nullptr) return node.domain.empty() ? node.op : node.domain + "::" + node.op;
  for (const Graph* body : bodies_of(node)) {
    for (const Node& inner : body->nodes) {
      if (std::string missing = missing_operator(inner); !missing.empty()) return missing;
    }
  }
  return "";
}

class Partitioner {
 public:
  explicit Partitioner(HostGraph& host) : host_(host), is_placed_(host.nodes.size()) {}

  std::vector<Group> run() && {
    for (HostNode& each : host_.nodes) {
      const std::string missing = missing_operator(each.node);
      if (each.obstacle.empty() && !missing.empty()) each.obstacle = "pliant does not support " + missing;
    }
    std::vector<Group> groups;
    for (Group group = next_group(); !group.empty(); group = next_group()) {
      if (!passes_trial(group)) continue;
      for (const size_t place : group) is_placed_[place] = true;
      groups.push_back(std::move(group));
    }
    return groups;
  }

 private:
  /// All that pliant can run next. ONNX Runtime's nodes go first, unless they wait for the group.
  Group next_group() const {
    Group group;
    Names made_in_group;
    Names made_later;
    for (size_t place = 0; place < host_.nodes.size(); ++place) {
      const HostNode& each = host_.nodes[place];
      if (is_placed_[place]) continue;
      if (reads_any(each, made_later) || (!each.obstacle.empty() && reads_any(each, made_in_group))) {
        add_outputs(each, made_later);
      } else if (each.obstacle.empty()) {
        add_outputs(each, made_in_group);
        group.push_back(place);
      }
    }
    return group;
  }

  /// If not, at least one of its nodes has been given an obstacle.
  bool passes_trial(const Group& group) {
    const Graph graph = cut_out(host_, group);
    if (graph.outputs.empty()) return !leave(group, "nothing reads its results", [](const HostNode&) { return true; });
    Names not_tensors;
    for (const std::vector<Port>* ports : {&graph.inputs, &graph.outputs}) {
      for (const Port& port : *ports) {
        if (!host_.tensors.contains(port.name)) not_tensors.insert(port.name);
      }
    }
    const auto crosses = [&](const HostNode& each) {
      return reads_any(each, not_tensors) ||
             std::ranges::any_of(each.node.outputs, [&](const auto& name) { return not_tensors.contains(name); });
    };
    if (leave(group, "only tensors can pass between pliant and ONNX Runtime", crosses)) return false;
    if (!passes_captures() && leave_captors(graph, group)) return false;

    // Where a rank is unknown, only a run can trace it.
    return std::ranges::any_of(graph.inputs, [](const Port& input) { return !input.shape; }) || can_trace(graph, group);
  }

  /// Leaves the nodes whose bodies read an input of the group that no node of the group lists as its own.
  bool leave_captors(const Graph& graph, const Group& group) {
    Names captured;
    for (const Port& input : graph.inputs) captured.insert(input.name);
    for (const Node& node : graph.nodes) {
      for (const std::string& name : node.inputs) captured.erase(name);
    }
    return leave(group, "this release of ONNX Runtime does not pass on what its body reads",
                 [&](const HostNode& each) { return reads_any(each, captured); });
  }

  /// Finds the attributes and types that an operator does not support.
  bool can_trace(const Graph& graph, const Group& group) {
    try {
      const auto dims = std::make_shared<DimPool>();
      const Point hint = Signature(graph).usual_point();
      // A plan ends where data sets a size, and only the other trace goes on from there.
      if (trace(graph, dims, {.hint = hint, .lower = true}).needs_stages) trace(graph, dims, {.hint = hint});
      return true;
    } catch (const Error& error) {
      const std::string_view message = error.what();
      const auto is_named = [&](const HostNode& each) {
        return message.starts_with(fmt::format("{} ({}): ", each.node.name, each.node.op));
      };
      if (!leave(group, message, is_named)) leave(group, message, [](const HostNode&) { return true; });
      return false;
    }
  }

  /// Whether there was any such node.
  template <typename Predicate>
  bool leave(const Group& group, std::string_view obstacle, const Predicate& is_meant) {
    bool found = false;
    for (const size_t place : group) {
      if (!is_meant(host_.nodes[place])) continue;
      host_.nodes[place].obstacle = obstacle;
      found = true;
    }
    return found;
  }

  HostGraph& host_;
  std::vector<bool> is_placed_;
};

}  // namespace

std::vector<Group> partition(HostGraph& host) { return Partitioner(host).run(); }

}  // namespace pliant::ort
