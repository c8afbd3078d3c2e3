#include "interop/export/known_shapes.h"

#include <algorithm>

#include "contract/probe.h"
#include "graph/subgraphs.h"

namespace pliant::interop {
namespace {

constexpr int64_t kSizesTried = 2048;
constexpr int kEffort = 8;

bool holds_any(const Node& node, const std::unordered_set<const Node*>& wanted) {
  // A trace takes an optional tensor for a plain one, which a file must not.
  return wanted.contains(&node) || node.op == "Optional" ||
         std::ranges::any_of(bodies_of(node), [&](const Graph* body) {
           return std::ranges::any_of(body->nodes, [&](const Node& inner) { return holds_any(inner, wanted); });
         });
}

}  // namespace

KnownShapes::KnownShapes(const Graph& graph)
    : variants_(graph, std::make_shared<DimPool>()), rules_(derive_rules(variants_)) {
  std::unordered_set<const Node*> guards = live_guards();
  const std::vector<const Node*>& undecided = rules_.variant->trace().undecided;
  guards.insert(undecided.begin(), undecided.end());
  // A trace records a guard only where it first needs it, so any later node may rest on it too.
  for (const Node& node : graph.nodes) {
    if (open_choice_ == nullptr && holds_any(node, guards)) open_choice_ = &node;
    if (open_choice_ != nullptr) unknown_.insert(node.outputs.begin(), node.outputs.end());
  }
}

const TracedValue* KnownShapes::find(const std::string& value) const {
  const auto& values = rules_.variant->trace().values;
  const auto found = values.find(value);
  return found == values.end() || unknown_.contains(value) ? nullptr : &found->second;
}

/// The guards that some valid input breaks. The rules find them by sampling; this also walks along each axis.
std::unordered_set<const Node*> KnownShapes::live_guards() const {
  std::unordered_set<const Node*> nodes;
  for (const Relation& guard : rules_.guards) nodes.insert(guard.node);
  Checklist guards;
  const std::vector<Condition>& conditions = rules_.variant->trace().conditions;
  for (size_t i = 0; i < conditions.size(); ++i) {
    if (conditions[i].rule == Rule::kGuard) guards.add(conditions[i], i);
  }
  const Signature& signature = variants_.signature();
  for (int id = 0; id < signature.count() && rules_.example; ++id) {
    Budget budget(variants_, kEffort);
    Probe judge(variants_, budget);
    Point point = *rules_.example;
    // Unlike a size, a value may be 0 or -1, and a Reshape reads those in its own way.
    for (int64_t size = signature.symbol(id).is_value ? -1 : 1; size <= std::min(kSizesTried, signature.largest(id));
         ++size) {
      signature.set_size(point, id, size);
      const std::optional<size_t> broken = guards.first_false(point);
      if (!broken || nodes.contains(conditions[*broken].node)) continue;
      if (judge.passes(point) || judge.is_exhausted()) nodes.insert(conditions[*broken].node);
    }
  }
  return nodes;
}

}  // namespace pliant::interop
