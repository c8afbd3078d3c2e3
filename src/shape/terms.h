#pragma once

#include <vector>

#include "shape/dim.h"

// The normal form that the simplifier keeps. A Dim is a constant plus a sum of monomials. A sum that has an index is
// multiplied out; one of sizes alone stays whole as a factor, so that a stride such as (w + 1) * c can be divided
// again.
namespace pliant {

/// coefficient * product of factors. The factors are sorted, and none is a constant or a product.
struct Monomial {
  int64_t coefficient = 1;
  Dims factors;
};

/// `dim` as a single monomial, in which a sum is one factor.
Monomial as_monomial(Dim dim);
Dim to_dim(const Monomial& monomial);
/// The terms of `dim`, its constant among them unless it is 0.
std::vector<Monomial> terms_of(Dim dim);
Dim sum_of(const Dims& terms);

/// Interns a node over `operands`, which must not all be constants, without simplifying it.
Dim make_node(DimKind kind, Dims operands, int id = 0);
/// The order in which commutative operations keep their operands.
bool comes_before(Dim a, Dim b);

/// Whether 0 <= position < size wherever the indices in `position` are inside their extents.
bool provably_inside(Dim position, Dim size);

}  // namespace pliant
