#include <algorithm>
#include <numeric>

#include "shape/integer.h"
#include "shape/terms.h"

namespace pliant {
namespace {

class SumBuilder {
 public:
  void add(Dim dim, int64_t scale) {
    constant_ = saturating_add(constant_, saturating_mul(dim.constant(), scale));
    if (dim.kind() == DimKind::kSum) {
      for (size_t i = 0; i < dim.operands().size(); ++i) {
        terms_.emplace_back(dim.operands()[i], saturating_mul(dim.coefficients()[i], scale));
      }
    } else if (!dim.is_constant()) {
      terms_.emplace_back(dim, scale);
    }
  }

  Dim build() {
    std::sort(terms_.begin(), terms_.end(),
              [](const auto& a, const auto& b) { return comes_before(a.first, b.first); });
    DimNode node{.kind = DimKind::kSum, .constant = constant_};
    for (size_t i = 0; i < terms_.size();) {
      const Dim term = terms_[i].first;
      int64_t coefficient = 0;
      for (; i < terms_.size() && terms_[i].first == term; ++i)
        coefficient = saturating_add(coefficient, terms_[i].second);
      if (coefficient == 0) continue;
      node.operands.push_back(term);
      node.coefficients.push_back(coefficient);
    }
    if (node.operands.empty()) return constant_;
    if (node.operands.size() == 1 && node.coefficients[0] == 1 && constant_ == 0) return node.operands[0];
    DimPool* pool = node.operands[0].node()->pool;
    return pool->intern(std::move(node));
  }

 private:
  int64_t constant_ = 0;
  std::vector<std::pair<Dim, int64_t>> terms_;
};

Dim scaled(Dim dim, int64_t scale) {
  if (scale == 1) return dim;
  SumBuilder sum;
  sum.add(dim, scale);
  return sum.build();
}

Dims factors_of(Dim term) {
  if (term.kind() != DimKind::kProduct) return {term};
  return {term.operands().begin(), term.operands().end()};
}

bool is_true_sum(Dim dim) { return dim.kind() == DimKind::kSum && (dim.operands().size() > 1 || dim.constant() != 0); }

/// (i + j + size) * factor, term by term, with the part that has no index kept whole.
Dim distribute(Dim sum, Dim factor) {
  SumBuilder result;
  SumBuilder sizes;
  sizes.add(sum.constant(), 1);
  for (size_t i = 0; i < sum.operands().size(); ++i) {
    const Dim term = sum.operands()[i];
    if (term.has_index()) {
      result.add(term * factor, sum.coefficients()[i]);
    } else {
      sizes.add(term, sum.coefficients()[i]);
    }
  }
  result.add(sizes.build() * factor, 1);
  return result.build();
}

}  // namespace

Monomial as_monomial(Dim dim) {
  if (dim.is_constant()) return {dim.constant(), {}};
  if (dim.kind() != DimKind::kSum) return {1, factors_of(dim)};
  if (!is_true_sum(dim)) return {dim.coefficients()[0], factors_of(dim.operands()[0])};
  if (dim.constant() == kLowest || std::count(dim.coefficients().begin(), dim.coefficients().end(), kLowest) > 0) {
    return {1, {dim}};
  }
  int64_t content = dim.constant();
  for (const int64_t coefficient : dim.coefficients()) content = std::gcd(content, coefficient);
  if (dim.coefficients()[0] < 0) content = -content;
  if (content == 1) return {1, {dim}};
  SumBuilder primitive;
  primitive.add(dim.constant() / content, 1);
  for (size_t i = 0; i < dim.operands().size(); ++i) primitive.add(dim.operands()[i], dim.coefficients()[i] / content);
  return {content, {primitive.build()}};
}

Dim to_dim(const Monomial& monomial) {
  if (monomial.factors.empty()) return monomial.coefficient;
  const Dim term = monomial.factors.size() == 1 ? monomial.factors[0] : make_node(DimKind::kProduct, monomial.factors);
  return scaled(term, monomial.coefficient);
}

std::vector<Monomial> terms_of(Dim dim) {
  std::vector<Monomial> terms;
  if (dim.kind() == DimKind::kSum) {
    for (size_t i = 0; i < dim.operands().size(); ++i)
      terms.push_back({dim.coefficients()[i], factors_of(dim.operands()[i])});
  } else if (!dim.is_constant()) {
    terms.push_back({1, factors_of(dim)});
  }
  if (dim.constant() != 0) terms.push_back({dim.constant(), {}});
  return terms;
}

Dim sum_of(const Dims& terms) {
  SumBuilder sum;
  for (const Dim term : terms) sum.add(term, 1);
  return sum.build();
}

Dim operator+(Dim a, Dim b) {
  if (a == 0) return b;
  if (b == 0) return a;
  SumBuilder sum;
  sum.add(a, 1);
  sum.add(b, 1);
  return sum.build();
}

Dim operator-(Dim a, Dim b) {
  SumBuilder sum;
  sum.add(a, 1);
  sum.add(b, -1);
  return sum.build();
}

Dim operator-(Dim a) { return scaled(a, -1); }

Dim operator*(Dim a, Dim b) {
  if (a.is_constant()) return scaled(b, a.constant());
  if (b.is_constant()) return scaled(a, b.constant());
  if (a.has_index() && is_true_sum(a)) return distribute(a, b);
  if (b.has_index() && is_true_sum(b)) return distribute(b, a);
  const Monomial left = as_monomial(a);
  const Monomial right = as_monomial(b);
  Monomial result{saturating_mul(left.coefficient, right.coefficient), {}};
  std::merge(left.factors.begin(), left.factors.end(), right.factors.begin(), right.factors.end(),
             std::back_inserter(result.factors), comes_before);
  return to_dim(result);
}

Dim product(std::span<const Dim> factors) {
  Dim result = 1;
  for (const Dim factor : factors) result = result * factor;
  return result;
}

}  // namespace pliant
