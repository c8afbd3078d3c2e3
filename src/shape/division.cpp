#include <algorithm>
#include <numeric>
#include <optional>

#include "shape/integer.h"
#include "shape/terms.h"

namespace pliant {
namespace {

std::optional<Monomial> divide(const Monomial& a, const Monomial& b) {
  if (b.coefficient == 0 || floor_remainder(a.coefficient, b.coefficient) != 0 ||
      !std::includes(a.factors.begin(), a.factors.end(), b.factors.begin(), b.factors.end(), comes_before)) {
    return std::nullopt;
  }
  Monomial quotient{floor_quotient(a.coefficient, b.coefficient), {}};
  std::set_difference(a.factors.begin(), a.factors.end(), b.factors.begin(), b.factors.end(),
                      std::back_inserter(quotient.factors), comes_before);
  return quotient;
}

Dim common_factor(const Monomial& a, const Monomial& b) {
  if (a.coefficient == kLowest || b.coefficient == kLowest) return 1;
  Monomial common{std::gcd(a.coefficient, b.coefficient), {}};
  std::set_intersection(a.factors.begin(), a.factors.end(), b.factors.begin(), b.factors.end(),
                        std::back_inserter(common.factors), comes_before);
  return to_dim(common);
}

/// a = quotient * b + rest
struct Split {
  Dim quotient;
  Dim rest;
};

Split split(Dim a, Dim b) {
  const Monomial divisor = as_monomial(b);
  Dims quotient;
  Dims rest;
  Dims sizes;
  for (const Monomial& term : terms_of(a)) {
    if (term.factors.empty() && b.is_constant()) {
      quotient.emplace_back(floor_quotient(term.coefficient, b.constant()));
      rest.emplace_back(floor_remainder(term.coefficient, b.constant()));
    } else if (const auto part = divide(term, divisor)) {
      quotient.push_back(to_dim(*part));
    } else {
      const Dim whole = to_dim(term);
      (whole.has_index() ? rest : sizes).push_back(whole);
    }
  }
  // The divisor may itself be a sum that was multiplied out.
  const Dim leftover = sum_of(sizes);
  if (const auto part = divide(as_monomial(leftover), divisor)) {
    quotient.push_back(to_dim(*part));
  } else {
    rest.push_back(leftover);
  }
  return {sum_of(quotient), sum_of(rest)};
}

/// A size that divides a position is an extent. If it is 0 there is no element, and any value will do.
bool is_positive_divisor(Dim a, Dim b) { return !b.has_index() && b.bounds().low >= (a.has_index() ? 0 : 1); }

bool at_most(Dim a, Dim b) {
  if ((b - a).bounds().low >= 0) return true;
  Dim quotient;
  return a.bounds().low >= 0 && divide_exactly(b, a, quotient) && quotient.bounds().low >= 1;
}

std::optional<Dim> limit_of(Dim position);

/// Reads the sum as digits of a mixed-radix number: each stride must cover all that lies below it.
std::optional<Dim> limit_of_sum(Dim sum) {
  std::vector<std::pair<Dim, Dim>> digits;  // stride, limit
  Dim limit = 1;
  for (const Monomial& term : terms_of(sum)) {
    Monomial stride{term.coefficient, {}};
    Dims moving;
    for (const Dim factor : term.factors) (factor.has_index() ? moving : stride.factors).push_back(factor);
    if (moving.empty()) {
      limit = limit + to_dim(stride);
      continue;
    }
    const std::optional<Dim> digit = moving.size() == 1 ? limit_of(moving[0]) : std::nullopt;
    if (!digit || to_dim(stride).bounds().low < 0) return std::nullopt;
    if (stride.factors.empty() && digit->is_constant()) {
      limit = limit + (*digit - 1) * stride.coefficient;
    } else {
      digits.emplace_back(to_dim(stride), *digit);
    }
  }
  while (!digits.empty()) {
    auto next = std::find_if(digits.begin(), digits.end(), [&](const auto& digit) { return digit.first == limit; });
    if (next == digits.end()) {
      next = std::find_if(digits.begin(), digits.end(), [&](const auto& digit) { return at_most(limit, digit.first); });
    }
    if (next == digits.end()) return std::nullopt;
    limit = next->first * next->second;
    digits.erase(next);
  }
  return limit;
}

/// A size that `position` stays below. Unlike an interval, it can be symbolic.
std::optional<Dim> limit_of(Dim position) {
  if (!position.has_index()) return position + 1;
  const auto operands = position.operands();
  std::optional<Dim> limit;
  if (position.kind() == DimKind::kIndex) {
    limit = operands[0];
  } else if (position.kind() == DimKind::kMod && is_positive_divisor(position, operands[1])) {
    limit = operands[1];
  } else if (position.kind() == DimKind::kFloorDiv && is_positive_divisor(position, operands[1])) {
    Dim quotient;
    const std::optional<Dim> inner = limit_of(operands[0]);
    if (inner) limit = divide_exactly(*inner, operands[1], quotient) ? quotient : ceil_div(*inner, operands[1]);
  } else if (position.kind() == DimKind::kSum || position.kind() == DimKind::kProduct) {
    limit = limit_of_sum(position);
  }
  if (!limit && position.bounds().high < kHighest) limit = position.bounds().high + 1;
  return limit;
}

/// a = factor * high + low, with 0 <= low < factor and b = factor * divisor. Then a / b is high / divisor.
struct Factored {
  Dim factor;
  Dim high;
  Dim low;
  Dim divisor;
};

std::optional<Factored> factor_out(Dim a, Dim b) {
  const Monomial divisor = as_monomial(b);
  for (const Monomial& term : terms_of(a)) {
    const Dim factor = common_factor(term, divisor);
    if (term.factors.empty() || factor == 1 || factor == b || !is_positive_divisor(a, factor)) continue;
    const auto [high, low] = split(a, factor);
    Dim rest;
    if (provably_inside(low, factor) && divide_exactly(b, factor, rest)) return Factored{factor, high, low, rest};
  }
  return std::nullopt;
}

}  // namespace

bool provably_inside(Dim position, Dim size) {
  if (position.bounds().low < 0) return false;
  if (position.bounds().high < size.bounds().low) return true;
  const std::optional<Dim> limit = limit_of(position);
  return limit && at_most(*limit, size);
}

bool divide_exactly(Dim a, Dim b, Dim& quotient) {
  if (b == 0) return false;
  if (const auto whole = a.has_index() ? std::nullopt : divide(as_monomial(a), as_monomial(b))) {
    quotient = to_dim(*whole);
    return true;
  }
  const Split parts = split(a, b);
  if (parts.rest == 0) quotient = parts.quotient;
  return parts.rest == 0;
}

Dim floor_div(Dim a, Dim b) {
  if (a.is_constant() && b.is_constant()) return floor_quotient(a.constant(), b.constant());
  if (a == 0 || b == 0) return 0;
  if (b == 1) return a;
  if (b.is_constant() && b.constant() < 0 && b.constant() != kLowest) return floor_div(-a, -b);
  if (!is_positive_divisor(a, b)) return make_node(DimKind::kFloorDiv, {a, b});

  const auto [quotient, rest] = split(a, b);
  if (quotient != 0) return quotient + floor_div(rest, b);
  if (provably_inside(a, b)) return 0;
  if (const auto parts = factor_out(a, b)) return floor_div(parts->high, parts->divisor);

  // (x / c + k) / b = (x + k c) / (c b): a stack of strided layers gives one division.
  const Dim inner = a - a.constant();
  if (inner.kind() == DimKind::kFloorDiv && is_positive_divisor(a, inner.operands()[1])) {
    const Dim merged = inner.operands()[1] * b;
    if (!merged.is_constant() || merged.constant() < kHighest) {
      return floor_div(inner.operands()[0] + inner.operands()[1] * a.constant(), merged);
    }
  }
  // (x % (b c)) / b = (x / b) % c: every digit of a position has this one form.
  Dim count;
  if (a.kind() == DimKind::kMod && divide_exactly(a.operands()[1], b, count) && is_positive_divisor(a, count)) {
    return mod(floor_div(a.operands()[0], b), count);
  }
  const Dim result = make_node(DimKind::kFloorDiv, {a, b});
  return result.bounds().low == result.bounds().high ? Dim(result.bounds().low) : result;
}

Dim mod(Dim a, Dim b) {
  if (a.is_constant() && b.is_constant()) return floor_remainder(a.constant(), b.constant());
  if (a == 0 || b == 1) return 0;
  if (b == 0) return a;
  if (!is_positive_divisor(a, b)) return make_node(DimKind::kMod, {a, b});

  const Dim rest = split(a, b).rest;
  if (rest != a) return mod(rest, b);
  if (provably_inside(a, b)) return a;
  Dim count;
  if (a.kind() == DimKind::kMod && divide_exactly(a.operands()[1], b, count)) return mod(a.operands()[0], b);
  if (const auto parts = factor_out(a, b)) return parts->factor * mod(parts->high, parts->divisor) + parts->low;
  return make_node(DimKind::kMod, {a, b});
}

Dim ceil_div(Dim a, Dim b) { return b.bounds().low >= 1 ? floor_div(a + b - 1, b) : -floor_div(-a, b); }

Dim trunc_div(Dim a, Dim b) {
  const Dim same_sign = select(less(a, 0), less(b, 0), less_equal(0, b));
  if (same_sign == 1) return floor_div(a, b);
  Dim quotient;
  if (b.is_constant() && divide_exactly(a, b, quotient)) return quotient;
  return select(same_sign, floor_div(a, b), -floor_div(-a, b));
}

}  // namespace pliant
