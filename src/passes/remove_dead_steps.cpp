#include <algorithm>

#include "passes/editing.h"
#include "passes/passes.h"

namespace pliant {

void remove_dead_steps(Plan& plan) {
  std::vector<bool> needed(plan.buffers.size());
  for (const BufferId id : plan.outputs) needed[static_cast<size_t>(id)] = true;
  const auto is_needed = [&](BufferId id) -> bool { return needed[static_cast<size_t>(id)]; };
  const auto is_dead = [](const Step& step) { return step.stores.empty() && !is_routine(step); };
  for (auto step = plan.steps.rbegin(); step != plan.steps.rend(); ++step) {
    // A store whose guard can never hold has simplified to a constant.
    std::erase_if(step->stores,
                  [&](const Store& store) { return store.place->op != Op::kLoad || !is_needed(store.place->buffer); });
    const auto* routine = std::get_if<Routine>(&step->primitive);
    if (routine != nullptr && !routine->results.empty() && std::ranges::none_of(routine->results, is_needed))
      step->primitive = Map{};
    if (is_dead(*step)) continue;
    for (const BufferId id : buffers_read(*step)) needed[static_cast<size_t>(id)] = true;
  }
  std::erase_if(plan.steps, is_dead);
}

}  // namespace pliant
