#include "cli/step_report.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "graph/subgraphs.h"

namespace pliant::cli {
namespace {

constexpr size_t kMostFusedNames = 3;

template <typename Time>
double total_of(const std::vector<Time>& times) {
  double total = 0;
  for (const Time& time : times) total += time.milliseconds;
  return total;
}

double percentage(double part, double total) { return total > 0 ? 100 * part / total : 0; }

std::string fused_in_words(const std::vector<std::string>& fused) {
  if (fused.empty()) return "";
  if (fused.size() <= kMostFusedNames) return ", with " + join(fused, ", ");
  return fmt::format(", with {} and {} more", fused.front(), fused.size() - 1);
}

}  // namespace

std::vector<NodeTime> times_by_node(const Graph& graph, const std::vector<StepTime>& steps) {
  std::unordered_map<std::string, std::string> ops;
  for (const Graph* part : graphs_within(graph)) {
    for (const Node& node : part->nodes) ops.emplace(node.name, node.op);
  }

  std::vector<NodeTime> nodes;
  std::unordered_map<std::string, size_t> places;
  for (const StepTime& step : steps) {
    const auto [place, is_new] = places.try_emplace(step.node, nodes.size());
    if (is_new) nodes.push_back({.node = step.node, .op = ops[step.node]});
    NodeTime& time = nodes[place->second];
    time.milliseconds += step.milliseconds;
    for (const std::string& name : step.nodes) {
      if (name != step.node && std::ranges::count(time.fused, name) == 0) time.fused.push_back(name);
    }
  }
  std::ranges::stable_sort(nodes, std::greater(), &NodeTime::milliseconds);
  return nodes;
}

std::string step_table(const std::vector<StepTime>& steps) {
  const double total = total_of(steps);
  std::string table = fmt::format("{:>5} {:>10} {:>6}  {}\n", "step", "ms", "share", "work (node)");
  for (size_t i = 0; i < steps.size(); ++i) {
    const StepTime& step = steps[i];
    table += fmt::format("{:>5} {:>10.4f} {:>5.1f}%  {} ({})\n", i, step.milliseconds,
                         percentage(step.milliseconds, total), step.description, step.node);
  }
  return table + fmt::format("{:>5} {:>10.4f}  with each step timed by itself\n", "all", total);
}

std::string node_table(const std::vector<NodeTime>& nodes) {
  const double total = total_of(nodes);
  size_t width = 2;
  for (const NodeTime& node : nodes) width = std::max(width, node.op.size());
  std::string table = fmt::format("{:>10} {:>6}  {:<{}}  {}\n", "ms", "share", "op", width, "node");
  for (const NodeTime& node : nodes) {
    table += fmt::format("{:>10.4f} {:>5.1f}%  {:<{}}  {}{}\n", node.milliseconds, percentage(node.milliseconds, total),
                         node.op, width, node.node, fused_in_words(node.fused));
  }
  return table + fmt::format("{:>10.4f}  in all, with each step timed by itself\n", total);
}

}  // namespace pliant::cli
