#include "passes/linear.h"

#include "passes/editing.h"

namespace pliant {
namespace {

bool add(Linear& linear, const Expr& expr, double factor) {
  if (expr->op == Op::kAdd) return add(linear, expr->args[0], factor) && add(linear, expr->args[1], factor);
  if (!contains(expr, [](const Expr& part) { return part->op == Op::kResult; })) {
    linear.terms.push_back(expr * factor);
    return true;
  }
  const std::vector<Expr>& args = expr->args;
  const auto constant = [&](size_t k) { return args[k]->op == Op::kConstant; };
  switch (expr->op) {
    case Op::kResult: linear.scale += factor; return true;
    case Op::kSub: return add(linear, args[0], factor) && add(linear, args[1], -factor);
    case Op::kDiv: return constant(1) && add(linear, args[0], factor / args[1]->constant.real);
    case Op::kMul:
      if (constant(0)) return add(linear, args[1], factor * args[0]->constant.real);
      return constant(1) && add(linear, args[0], factor * args[1]->constant.real);
    default: return false;
  }
}

}  // namespace

Expr Linear::sum_of_terms() const {
  Expr sum = real_expr(0);
  for (const Expr& term : terms) sum = sum + term;
  return sum;
}

std::optional<Linear> as_linear(const Expr& value) {
  Linear linear;
  return value->type == DType::kF32 && add(linear, value, 1) ? std::optional(linear) : std::nullopt;
}

}  // namespace pliant
