#include <algorithm>
#include <unordered_set>

#include "passes/editing.h"
#include "passes/passes.h"

namespace pliant {

// A product's operand is first written as a copy under the product's name, and that copy is fused into the step before.
void settle_node_names(Plan& plan) {
  const auto is_product = [](const Step& step) { return !is_map(step) && !is_routine(step) && !step.nodes.empty(); };
  std::unordered_set<std::string> products;
  for (const Step& step : plan.steps) {
    if (is_product(step)) products.insert(step.nodes.front());
  }
  for (Step& step : plan.steps) {
    std::vector<std::string> own;
    for (const std::string& name : step.nodes) {
      if (!products.contains(name) || (is_product(step) && name == step.nodes.front())) own.push_back(name);
    }
    if (!own.empty()) step.nodes = std::move(own);
  }
}

}  // namespace pliant
