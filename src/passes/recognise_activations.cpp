#include <array>
#include <cmath>
#include <numbers>

#include "passes/editing.h"
#include "passes/passes.h"

namespace pliant {
namespace {

using Cubic = std::array<double, 4>;

/// `expr` as a polynomial in `x`, however it is bracketed.
std::optional<Cubic> as_cubic(const Expr& expr, const Expr& x, int depth = 0) {
  if (expr == x) return Cubic{0, 1, 0, 0};
  if (expr->op == Op::kConstant) return Cubic{expr->constant.real, 0, 0, 0};
  const bool divides_by_constant = expr->op == Op::kDiv && expr->args[1]->op == Op::kConstant;
  if (depth > 6 || (expr->op != Op::kAdd && expr->op != Op::kMul && !divides_by_constant)) return std::nullopt;
  const std::optional<Cubic> a = as_cubic(expr->args[0], x, depth + 1);
  std::optional<Cubic> b = a ? as_cubic(expr->args[1], x, depth + 1) : std::nullopt;
  if (!b) return std::nullopt;
  if (divides_by_constant) (*b)[0] = 1 / (*b)[0];
  Cubic result{};
  for (size_t i = 0; i < result.size(); ++i) {
    if (expr->op == Op::kAdd) result[i] = (*a)[i] + (*b)[i];
    for (size_t j = 0; j < result.size() && expr->op != Op::kAdd; ++j) {
      const double term = (*a)[i] * (*b)[j];
      if (i + j < result.size()) {
        result[i + j] += term;
      } else if (term != 0) {
        return std::nullopt;
      }
    }
  }
  return result;
}

bool is_cubic(const Expr& expr, const Expr& x, const Cubic& wanted) {
  const std::optional<Cubic> found = as_cubic(expr, x);
  for (size_t i = 0; found && i < wanted.size(); ++i) {
    if (!(std::abs((*found)[i] - wanted[i]) <= 1e-6 * wanted[i])) return false;  // constants come rounded to fp32
  }
  return found.has_value();
}

/// `expr` as scale * rest.
std::pair<double, Expr> peel_scale(const Expr& expr) {
  if (expr->op == Op::kMul && is_constant(expr->args[0])) return {expr->args[0]->constant.real, expr->args[1]};
  if (expr->op == Op::kMul && is_constant(expr->args[1])) return {expr->args[1]->constant.real, expr->args[0]};
  if (expr->op == Op::kDiv && is_constant(expr->args[1])) return {1 / expr->args[1]->constant.real, expr->args[0]};
  return {1, expr};
}

/// If `gate` is 1 + erf(x / sqrt 2) or its tanh form, the GELU that x * gate is twice.
std::optional<Op> gelu_form(const Expr& gate, const Expr& x) {
  if (gate->op != Op::kAdd) return std::nullopt;
  const size_t one = is_constant(gate->args[0]) ? 0 : 1;
  if (gate->args[one] != constant_like(gate, 1)) return std::nullopt;
  const Expr& curve = gate->args[1 - one];
  const double slope = std::sqrt(2 / std::numbers::pi);
  if (curve->op == Op::kErf && is_cubic(curve->args[0], x, {0, 1 / std::numbers::sqrt2, 0, 0})) return Op::kGelu;
  if (curve->op == Op::kTanh && is_cubic(curve->args[0], x, {0, slope, 0, slope * 0.044715})) return Op::kGeluTanh;
  return std::nullopt;
}

Expr recognise(const Expr& expr) {
  if (!is_float(expr->type)) return expr;
  // The half that comes after the product meets the 2 that was left below.
  const auto [outer, rest] = peel_scale(expr);
  const auto [inner, core] = peel_scale(rest);
  if (outer != 1 && (core->op == Op::kGelu || core->op == Op::kGeluTanh)) return core * (outer * inner);
  if (expr->op != Op::kMul) return expr;
  for (size_t side = 0; side < 2; ++side) {
    const auto [gate_scale, gate] = peel_scale(expr->args[side]);
    for (const auto& [scale, x] : {std::pair(1.0, expr->args[1 - side]), peel_scale(expr->args[1 - side])}) {
      if (const std::optional<Op> form = gelu_form(gate, x)) return apply(*form, {x}) * (2 * scale * gate_scale);
    }
  }
  return expr;
}

}  // namespace

void recognise_activations(Plan& plan) {
  for (Step& step : plan.steps) rewrite_values(step, recognise);
}

}  // namespace pliant
