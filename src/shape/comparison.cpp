#include <algorithm>

#include "shape/real.h"
#include "shape/terms.h"

namespace pliant {
namespace {

bool is_condition(Dim dim) { return dim.bounds().low >= 0 && dim.bounds().high <= 1; }

bool excludes(Dim dim, int64_t value) { return dim.bounds().low > value || dim.bounds().high < value; }

bool has_operand(Dim dim, DimKind kind, Dim operand) {
  return dim.kind() == kind && std::find(dim.operands().begin(), dim.operands().end(), operand) != dim.operands().end();
}

Dim commutative(DimKind kind, Dim a, Dim b) {
  if (has_operand(a, kind, b)) return a;
  if (has_operand(b, kind, a)) return b;
  return comes_before(a, b) ? make_node(kind, {a, b}) : make_node(kind, {b, a});
}

bool provably_at_most(Dim a, Dim b) {
  if (a == b) return true;
  if (a.bounds().high < b.bounds().low || b == std::numeric_limits<int64_t>::max()) return true;
  if ((b - a).bounds().low >= 0) return true;
  if (has_operand(a, DimKind::kMin, b) || has_operand(b, DimKind::kMax, a)) return true;
  if (a.kind() == DimKind::kFloorDiv && a.operands()[0] == b)
    return b.bounds().low >= 0 && a.operands()[1].bounds().low >= 0;
  return a.has_index() && !b.has_index() && provably_inside(a, b + 1);
}

Dim is_zero(Dim dim) {
  if (dim.is_constant() || excludes(dim, 0)) return dim == 0 ? 1 : 0;
  if (dim.kind() == DimKind::kIsZero && is_condition(dim.operands()[0])) return dim.operands()[0];
  if (dim.kind() == DimKind::kIsNonNegative) return less(dim.operands()[0], 0);
  const Monomial variable = as_monomial(dim - dim.constant());
  if (mod(dim.constant(), variable.coefficient) != 0) return 0;  // 2 x = 1
  const Dim reduced = to_dim({1, as_monomial(dim).factors});
  if (is_condition(reduced + 1) && reduced.constant() == -1) return reduced + 1;  // condition = 1
  return make_node(DimKind::kIsZero, {reduced});
}

}  // namespace

Dim min(Dim a, Dim b) {
  if (provably_at_most(a, b)) return a;
  return provably_at_most(b, a) ? b : commutative(DimKind::kMin, a, b);
}

Dim max(Dim a, Dim b) {
  if (provably_at_most(a, b)) return b;
  return provably_at_most(b, a) ? a : commutative(DimKind::kMax, a, b);
}

Dim broadcast(Dim a, Dim b) {
  if (a == 1) return b;
  if (a == b || b == 1 || excludes(a, 1) || has_operand(a, DimKind::kBroadcast, b)) return a;
  if (b.kind() == DimKind::kBroadcast && b.operands()[0] == a) return b;
  return make_node(DimKind::kBroadcast, {a, b});
}

Dim select(Dim condition, Dim then, Dim otherwise) {
  if (then == otherwise || excludes(condition, 0)) return then;
  if (condition == 0) return otherwise;
  if (is_condition(condition) && then == 1 && otherwise == 0) return condition;
  return make_node(DimKind::kSelect, {condition, then, otherwise});
}

Dim equal(Dim a, Dim b) {
  if (a.is_constant() && b.is_constant()) return a == b ? 1 : 0;
  if (a.bounds().high < b.bounds().low || b.bounds().high < a.bounds().low) return 0;
  return is_zero(a - b);
}

Dim less_equal(Dim a, Dim b) {
  if (a.is_constant() && b.is_constant()) return a.constant() <= b.constant() ? 1 : 0;
  if (provably_at_most(a, b)) return 1;
  const Dim slack = b - a;
  if (slack.bounds().high < 0 || b.bounds().high < a.bounds().low) return 0;
  if (b.has_index() && !a.has_index() && provably_inside(b, a)) return 0;
  // stride * high + low <= size needs only the high digit, which keeps a guard off the inner axes.
  Dim reduced = slack;
  for (const Monomial& term : terms_of(slack)) {
    if (term.factors.empty() || term.coefficient == std::numeric_limits<int64_t>::min()) continue;
    const Dim quotient = floor_div(slack, std::abs(term.coefficient));
    const auto terms = terms_of(quotient);
    const bool is_simpler = std::all_of(terms.begin(), terms.end(), [&](const Monomial& part) {
      return part.factors.empty() || has_operand(slack, DimKind::kSum, to_dim({1, part.factors}));
    });
    if (is_simpler && quotient != slack) reduced = quotient;
  }
  if (reduced != slack) return less_equal(0, reduced);
  return make_node(DimKind::kIsNonNegative, {slack});
}

Dim less(Dim a, Dim b) {
  if (a.is_constant() && b.is_constant()) return a.constant() < b.constant() ? 1 : 0;
  return b.has_index() && !a.has_index() ? less_equal(a + 1, b) : less_equal(a, b - 1);
}

Dim both(Dim a, Dim b) {
  if (a == 0 || b == 0) return 0;
  if (a == 1 || a == b) return b;
  return b == 1 ? a : commutative(DimKind::kAnd, a, b);
}

Dim either(Dim a, Dim b) {
  if (a == 1 || b == 1) return 1;
  if (a == 0 || a == b) return b;
  return b == 0 ? a : commutative(DimKind::kOr, a, b);
}

Dim negate(Dim condition) { return is_zero(condition); }

Dim with_operands(Dim dim, std::span<const Dim> operands) {
  switch (dim.kind()) {
    case DimKind::kConstant:
    case DimKind::kSymbol: return dim;
    case DimKind::kIndex: return dim.node()->pool->index(static_cast<size_t>(dim.id()), operands[0]);
    case DimKind::kSum: {
      Dims terms{dim.constant()};
      for (size_t i = 0; i < operands.size(); ++i) terms.push_back(operands[i] * dim.coefficients()[i]);
      return sum_of(terms);
    }
    case DimKind::kProduct: return product(operands);
    case DimKind::kFloorDiv: return floor_div(operands[0], operands[1]);
    case DimKind::kMod: return mod(operands[0], operands[1]);
    case DimKind::kMin: return min(operands[0], operands[1]);
    case DimKind::kMax: return max(operands[0], operands[1]);
    case DimKind::kBroadcast: return broadcast(operands[0], operands[1]);
    case DimKind::kSelect: return select(operands[0], operands[1], operands[2]);
    case DimKind::kIsZero: return is_zero(operands[0]);
    case DimKind::kIsNonNegative: return less_equal(0, operands[0]);
    case DimKind::kAnd: return both(operands[0], operands[1]);
    case DimKind::kOr: return either(operands[0], operands[1]);
    case DimKind::kReal: {
      const auto op = static_cast<RealOp>(dim.id());
      return operands.size() == 1 ? real(op, operands[0]) : real(op, operands[0], operands[1]);
    }
  }
  return dim;
}

}  // namespace pliant
