#include "contract/formula.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "shape/evaluate.h"
#include "shape/parts.h"
#include "shape/real.h"
#include "shape/terms.h"

namespace pliant {
namespace {

constexpr size_t kMostAlternatives = 16;

Dim without_common_factors(Dim difference, const std::function<bool(Dim)>& is_nonzero) {
  std::vector<Monomial> terms = terms_of(difference);
  for (const Dim factor : Dims(terms[0].factors)) {
    const auto has_factor = [&](const Monomial& term) { return std::ranges::count(term.factors, factor) > 0; };
    if (!std::ranges::all_of(terms, has_factor) || !is_nonzero(factor)) continue;
    for (Monomial& term : terms) term.factors.erase(std::ranges::find(term.factors, factor));
  }
  Dims rest;
  for (const Monomial& term : terms) rest.push_back(to_dim(term));
  return sum_of(rest);
}

// (k - x % k) % k is -x % k.
Dim without_inner_remainders(Dim remainder) {
  const Dim divisor = remainder.operands()[1];
  Dim dividend = remainder.operands()[0];
  for (const Monomial& term : terms_of(dividend)) {
    if (term.factors.size() != 1 || term.factors[0].kind() != DimKind::kMod) continue;
    const auto inner = term.factors[0].operands();
    if (inner[1] == divisor) dividend = dividend + (inner[0] - term.factors[0]) * term.coefficient;
  }
  return divisor.bounds().low > 0 ? mod(dividend, divisor) : remainder;
}

// x + -x % k is k * ceil(x / k).
Dim as_rounded_up(Dim sum) {
  for (const Dim term : sum.operands()) {
    if (term.kind() != DimKind::kMod || term.operands()[1].bounds().low < 1) continue;
    const Dim size = -term.operands()[0];
    const Dim rest = sum - term - size;
    if (rest.is_constant()) return rest + term.operands()[1] * ceil_div(size, term.operands()[1]);
  }
  return sum;
}

// x = broadcast(y, x) is "x = y, or y = 1".
Dim with_broadcast_spelled_out(Dim equation) {
  const Dim difference = equation.operands()[0];
  for (const Dim term : difference.kind() == DimKind::kSum ? difference.operands() : std::span<const Dim>()) {
    if (term.kind() != DimKind::kBroadcast || equal(term, term.operands()[1]) != equation) continue;
    return either(equal(term.operands()[0], term.operands()[1]), equal(term.operands()[0], 1));
  }
  return equation;
}

void collect(Dim condition, DimKind kind, Dims& parts) {
  if (condition.kind() != kind || parts.size() > kMostAlternatives) return parts.push_back(condition);
  for (const Dim operand : condition.operands()) collect(operand, kind, parts);
}

// n, if `difference` is n - int(sqrt(n))^2 or its negative.
std::optional<Dim> square_in(Dim difference) {
  for (const Dim side : parts_of({&difference, 1})) {
    if (!is_real(side, RealOp::kToInteger)) continue;
    Dim inner = side.operands()[0];
    bool rooted = false;
    while (inner.kind() == DimKind::kReal && !is_real(inner, RealOp::kFromInteger)) {
      const bool is_root =
          is_real(inner, RealOp::kSqrt) || (is_real(inner, RealOp::kPow) && inner.operands()[1] == real_constant(0.5));
      if (!is_root && inner.operands().size() > 1) break;
      rooted = rooted || is_root;
      inner = inner.operands()[0];
    }
    if (!rooted || !is_real(inner, RealOp::kFromInteger)) continue;
    const Dim gap = inner.operands()[0] - side * side;
    if (gap == difference || -gap == difference) return inner.operands()[0];
  }
  return std::nullopt;
}

// Each term goes to the side where it is positive.
std::string comparison_text(Dim difference, std::string_view relation, std::string_view mirrored,
                            const SymbolNames& names) {
  Dims positive;
  for (const Monomial& term : terms_of(difference)) {
    if (term.coefficient > 0 && !term.factors.empty()) positive.push_back(to_dim(term));
  }
  Dim left = sum_of(positive);
  Dim right = left - difference;
  if (left == 0)
    return fmt::format("{} {} {}", to_string(right - right.constant(), names), mirrored, -right.constant());
  if (!right.is_constant() && right.constant() < 0) {
    left = left - right.constant();
    right = right - right.constant();
  }
  return fmt::format("{} {} {}", to_string(left, names), relation, to_string(right, names));
}

std::string equation_text(Dim difference, bool holds, const SymbolNames& names) {
  const char* is = holds ? "is" : "is not";
  if (difference.kind() == DimKind::kMod) {
    return fmt::format("{} {} a multiple of {}", to_string(difference.operands()[0], names), is,
                       to_string(difference.operands()[1], names));
  }
  if (const auto square = square_in(difference)) {
    return fmt::format("{} {} a perfect square", to_string(*square, names), is);
  }
  // n - k * floor(n / k), as exporters spell a remainder.
  for (const Dim term : difference.kind() == DimKind::kSum ? difference.operands() : std::span<const Dim>()) {
    if (term.kind() != DimKind::kFloorDiv) continue;
    const Dim remainder = term.operands()[0] - term * term.operands()[1];
    if (remainder == difference || -remainder == difference) {
      return equation_text(mod(term.operands()[0], term.operands()[1]), holds, names);
    }
  }
  return comparison_text(difference, holds ? "=" : "!=", holds ? "=" : "!=", names);
}

std::string compound_text(Dim condition, const SymbolNames& names) {
  const bool is_choice = condition.kind() == DimKind::kOr;
  std::vector<std::string> texts;
  std::vector<std::string> exceptions;  // "x = 1", which reads best last
  Dims parts;
  collect(condition, condition.kind(), parts);
  for (const Dim part : parts) {
    // "a * b = 1" adds nothing to "a = 1".
    const Dim product = part.kind() == DimKind::kIsZero ? part.operands()[0] + 1 : Dim();
    const auto is_listed = [&](Dim factor) {
      return factor.bounds().low >= 0 && std::ranges::count(parts, equal(factor, 1)) > 0;
    };
    if (is_choice && product.kind() == DimKind::kProduct && std::ranges::any_of(product.operands(), is_listed))
      continue;
    const std::string text = part.kind() == condition.kind() ? "..." : condition_text(part, names);
    (text.ends_with(" = 1") ? exceptions : texts)
        .push_back(part.kind() == DimKind::kAnd || part.kind() == DimKind::kOr ? "(" + text + ")" : text);
  }
  texts.insert(texts.end(), exceptions.begin(), exceptions.end());
  return join(texts, is_choice ? ", or " : " and ");
}

}  // namespace

SymbolNames names_of(const Signature& signature) {
  return [&signature](int id) { return signature.name(id); };
}

SymbolNames numbers_at(const Signature& signature, const Point& point) {
  return [&signature, point](int id) {
    const std::string text = signature.text_at(point, id);
    return text.starts_with('-') ? "(" + text + ")" : text;
  };
}

Dims rewrite(const Dims& roots, const std::function<Dim(Dim, Dim)>& change) {
  std::unordered_map<Dim, Dim> done;
  const auto result_of = [&](Dim dim) { return dim.is_constant() ? dim : done.at(dim); };
  for (const Dim part : parts_of(roots)) {
    Dims operands;
    for (const Dim operand : part.operands()) operands.push_back(result_of(operand));
    const bool is_same = std::ranges::equal(operands, part.operands());
    done[part] = change(part, is_same ? part : with_operands(part, operands));
  }
  Dims results;
  for (const Dim root : roots) results.push_back(result_of(root));
  return results;
}

Dims tidy(const Dims& formulas) {
  return rewrite(formulas, [](Dim /*original*/, Dim part) {
    if (part.kind() == DimKind::kMod) return without_inner_remainders(part);
    if (part.kind() == DimKind::kIsZero) return with_broadcast_spelled_out(part);
    return part.kind() == DimKind::kSum ? as_rounded_up(part) : part;
  });
}

Dim as_taken(Dim dim, const Point& point) {
  return rewrite(tidy({dim}), [&](Dim /*original*/, Dim part) {
    const auto operands = part.operands();
    if (part.kind() == DimKind::kBroadcast) return operands[evaluate(operands[0], point) == 1 ? 1 : 0];
    if (part.kind() == DimKind::kSelect) return operands[evaluate(operands[0], point) != 0 ? 1 : 2];
    if (part.kind() == DimKind::kMin || part.kind() == DimKind::kMax) {
      // A clamp that bites is worth showing.
      for (const Dim operand : operands) {
        if (!operand.is_constant() && evaluate(operand, point) == evaluate(part, point)) return operand;
      }
    }
    return part;
  })[0];
}

Dim cancel_factors(Dim condition, const std::function<bool(Dim)>& is_nonzero) {
  return rewrite({condition}, [&](Dim /*original*/, Dim part) {
    return part.kind() == DimKind::kIsZero ? equal(without_common_factors(part.operands()[0], is_nonzero), 0) : part;
  })[0];
}

std::string condition_text(Dim condition, const SymbolNames& names) {
  switch (condition.kind()) {
    case DimKind::kIsZero: {
      const Dim inner = condition.operands()[0];
      if (inner.kind() == DimKind::kIsZero) return equation_text(inner.operands()[0], false, names);
      if (inner.kind() == DimKind::kAnd || inner.kind() == DimKind::kOr) {
        return "not (" + condition_text(inner, names) + ")";
      }
      return equation_text(inner, true, names);
    }
    case DimKind::kIsNonNegative: return comparison_text(condition.operands()[0], ">=", "<=", names);
    case DimKind::kAnd:
    case DimKind::kOr: return compound_text(condition, names);
    case DimKind::kSymbol: return to_string(condition, names) + " is true";
    default: return to_string(condition, names);
  }
}

}  // namespace pliant
