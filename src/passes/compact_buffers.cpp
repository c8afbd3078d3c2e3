#include "passes/editing.h"
#include "passes/passes.h"

namespace pliant {

void compact_buffers(Plan& plan) {
  std::vector<Buffer> kept;
  std::vector<BufferId> numbers(plan.buffers.size(), -1);
  const auto renumber = [&](BufferId& id) {
    BufferId& number = numbers[static_cast<size_t>(id)];
    if (number < 0) {
      number = static_cast<BufferId>(kept.size());
      kept.push_back(std::move(plan.buffer(id)));
    }
    id = number;
  };
  for (BufferId& id : plan.inputs) renumber(id);
  for (BufferId& id : plan.outputs) renumber(id);
  for (Step& step : plan.steps) {
    for (View* view : views_of(step.primitive)) renumber(view->buffer);
    if (auto* attention = std::get_if<Attention>(&step.primitive); attention != nullptr && attention->positions) {
      renumber(attention->positions->rows);
      renumber(attention->positions->columns);
    }
    if (auto* routine = std::get_if<Routine>(&step.primitive)) {
      for (BufferId& id : routine->operands) renumber(id);
      for (BufferId& id : routine->results) renumber(id);
    }
    rewrite_stores(step, [&](const Expr& expr) {
      if (expr->op != Op::kLoad) return expr;
      ExprNode load = *expr;
      renumber(load.buffer);
      return Expr(std::move(load));
    });
  }
  plan.buffers = std::move(kept);
}

}  // namespace pliant
