#include <algorithm>

#include "passes/editing.h"
#include "passes/passes.h"
#include "plan/faults.h"

namespace pliant {

void name_index_checks(Plan& plan) {
  const auto is_check = [](const Expr& expr) { return expr->op == Op::kCheckIndex; };
  for (Step& step : plan.steps) {
    const auto holds_check = [&](const Expr& root) { return contains(root, is_check); };
    if (step.nodes.empty() || std::ranges::none_of(expressions_of(step), holds_check)) continue;
    const int64_t site = fault_site(step.nodes.front());
    rewrite_values(step, [&](const Expr& expr) {
      if (!is_check(expr)) return expr;
      ExprNode check = *expr;
      check.constant.integer = site;
      return Expr(std::move(check));
    });
  }
}

}  // namespace pliant
