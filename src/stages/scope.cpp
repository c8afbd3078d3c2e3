#include "stages/scope.h"

#include "base/fail.h"
#include "graph/builder.h"

namespace pliant {

Scope::Scope(const Graph& graph, const Scope* outer, bool is_loop_body)
    : graphs_(outer != nullptr ? outer->graphs_ : std::vector<const Graph*>{}),
      is_repeated_(is_loop_body || (outer != nullptr && outer->is_repeated_)) {
  graphs_.push_back(&graph);
  for (const Port& input : graph.inputs) add(input.name, nullptr);
  for (const Node& node : graph.nodes) {
    Uses& uses = uses_.emplace_back();
    for (const std::string& name : values_read(node)) uses.reads.push_back(resolve(name, outer));
    for (const std::string& name : node.outputs) {
      if (!name.empty()) uses.writes.push_back(add(name, nullptr));
    }
  }
  for (const Port& output : graph.outputs) outputs_.push_back(resolve(output.name, outer));
}

std::optional<Slot> Scope::find(const std::string& name) const {
  const auto found = slots_.find(name);
  return found != slots_.end() ? std::optional(found->second) : std::nullopt;
}

Slot Scope::add(const std::string& name, const Tensor* weight) {
  names_.push_back(name);
  weights_.push_back(weight);
  return slots_[name] = names_.size() - 1;
}

Slot Scope::resolve(const std::string& name, const Scope* outer) {
  if (const std::optional<Slot> known = find(name)) return *known;
  if (const auto own = graph().weights.find(name); own != graph().weights.end()) return add(name, &own->second);
  const std::optional<Slot> around = outer != nullptr ? outer->find(name) : std::nullopt;
  if (!around) fail("nothing defines '{}': a weight is missing", name);
  const Slot slot = add(name, outer->weight(*around));
  if (weight(slot) == nullptr) captures_.push_back({*around, slot});
  return slot;
}

}  // namespace pliant
