#include <algorithm>

#include "passes/passes.h"

namespace pliant {

void remove_dead_steps(Plan& plan) {
  std::vector<bool> needed(plan.buffers.size());
  for (const BufferId id : plan.outputs) needed[static_cast<size_t>(id)] = true;
  for (auto step = plan.steps.rbegin(); step != plan.steps.rend(); ++step) {
    // A store whose guard can never hold has simplified to a constant.
    std::erase_if(step->stores, [&](const Store& store) {
      return store.place->op != Op::kLoad || !needed[static_cast<size_t>(store.place->buffer)];
    });
    if (step->stores.empty()) continue;
    for (const BufferId id : buffers_read(*step)) needed[static_cast<size_t>(id)] = true;
  }
  std::erase_if(plan.steps, [](const Step& step) { return step.stores.empty(); });
}

}  // namespace pliant
