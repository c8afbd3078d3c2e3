#include <numeric>
#include <unordered_map>

#include "passes/editing.h"
#include "passes/passes.h"

namespace pliant {

void share_equal_maps(Plan& plan) {
  const Uses uses(plan);
  std::vector<BufferId> twin(plan.buffers.size());
  std::iota(twin.begin(), twin.end(), 0);
  std::unordered_multimap<Expr, const Step*> by_value;
  for (Step& step : plan.steps) {
    if (auto* routine = std::get_if<Routine>(&step.primitive)) {
      for (BufferId& id : routine->operands) id = twin[static_cast<size_t>(id)];
      continue;
    }
    for (View* view : views_of(step.primitive)) view->buffer = twin[static_cast<size_t>(view->buffer)];
    rewrite_values(step, [&](const Expr& expr) {
      if (expr->op != Op::kLoad) return expr;
      ExprNode load = *expr;
      load.buffer = twin[static_cast<size_t>(load.buffer)];
      return Expr(std::move(load));
    });

    const Store& store = step.stores[0];
    const BufferId id = store.place->buffer;
    if (!is_map(step) || !uses.producer(id) || !plain_store_axes(step)) continue;
    for (auto [known, end] = by_value.equal_range(store.value); known != end; ++known) {
      const Step& other = *known->second;
      const Expr& place = other.stores[0].place;
      if (other.shape == step.shape && place->indices == store.place->indices &&
          plan.buffer(place->buffer).type == plan.buffer(id).type) {
        twin[static_cast<size_t>(id)] = place->buffer;
      }
    }
    if (twin[static_cast<size_t>(id)] == id) by_value.emplace(store.value, &step);
  }
}

}  // namespace pliant
