#pragma once

#include <optional>
#include <vector>

#include "passes/editing.h"

namespace pliant {

/// One element of a MatMul's result, as positions in its operands. `inner` is the index that is summed over.
struct ProductElement {
  Dim row;
  Dim column;
  Dim a;
  Dim b;
};
/// `step` stores in order, and `position` is in its result.
ProductElement product_element(const Step& step, Dim position, Dim inner);

/// Looks among the `terms` that are added to attention's scores for the two that are products of the queries with
/// tables of relative positions, and takes them out. They are over the indices of `space`, which is
/// [batch..., queries, keys, D]; `query` is a position in the buffer `queries` over the same.
std::optional<RelativePositions> take_relative_positions(Plan& plan, const Uses& uses, const Dims& space,
                                                         BufferId queries, Dim query, std::vector<Expr>& terms);

}  // namespace pliant
