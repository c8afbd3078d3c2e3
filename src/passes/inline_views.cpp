#include "passes/editing.h"
#include "passes/inlining.h"
#include "passes/passes.h"

namespace pliant {
namespace {

/// Two parts of one tensor that are joined again, as in a roll, are one load at a position that is chosen.
Expr join_choices(const Expr& expr) {
  if (expr->op != Op::kSelect || expr->args[0]->op != Op::kCast || expr->args[0]->args[0]->op != Op::kDim) return expr;
  const Dim condition = expr->args[0]->args[0]->dim;
  const Expr& first = expr->args[1];
  const Expr& second = expr->args[2];
  if (first->op != Op::kLoad || second->op != Op::kLoad || first->buffer != second->buffer || !first->args.empty() ||
      !second->args.empty() || first->dim != condition || second->dim != negate(condition) || first->indices.empty()) {
    return expr;
  }
  if (first->indices.back() != second->indices.back()) return expr;  // it would break up vectors
  ExprNode load = *first;
  load.dim = 1;
  for (size_t axis = 0; axis < load.indices.size(); ++axis)
    load.indices[axis] = select(condition, first->indices[axis], second->indices[axis]);
  return rebuild(std::move(load));
}

}  // namespace

void inline_views(Plan& plan) {
  const Uses uses(plan);
  std::vector<bool> is_view(plan.steps.size());
  for (size_t i = 0; i < plan.steps.size(); ++i) {
    Step& step = plan.steps[i];
    rewrite_values(step, [&](const Expr& expr) {
      const std::optional<size_t> producer = expr->op == Op::kLoad ? uses.producer(expr->buffer) : std::nullopt;
      if (!producer || !is_view[*producer]) return join_choices(expr);
      const Expr load = rebuild(*expr);  // its offsets may just have become plain positions
      return load->op == Op::kLoad ? inlined(plan, plan.steps[*producer], load).value_or(load) : load;
    });
    is_view[i] = is_map(step) && is_free(step.stores[0].value);
  }
}

}  // namespace pliant
