#include "passes/editing.h"
#include "passes/inlining.h"
#include "passes/passes.h"

namespace pliant {
void inline_views(Plan& plan) {
  const Uses uses(plan);
  std::vector<bool> is_view(plan.steps.size());
  for (size_t i = 0; i < plan.steps.size(); ++i) {
    Step& step = plan.steps[i];
    rewrite_values(step, [&](const Expr& expr) {
      const std::optional<size_t> producer = expr->op == Op::kLoad ? uses.producer(expr->buffer) : std::nullopt;
      if (!producer || !is_view[*producer]) return expr;
      const Expr load = rebuild(*expr);  // its offsets may just have become plain positions
      return load->op == Op::kLoad ? inlined(plan, plan.steps[*producer], load).value_or(load) : load;
    });
    is_view[i] = is_map(step) && is_free(step.stores[0].value);
  }
}

}  // namespace pliant
