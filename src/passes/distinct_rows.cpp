#include "passes/distinct_rows.h"

#include "passes/editing.h"

namespace pliant {

DistinctRows::DistinctRows(const Plan& plan, const Dims& shape, const std::vector<Expr>& values) {
  DimPool& pool = *plan.dims;
  const Dims dims = dims_of(values);
  const Refinement rows = refine(pool, {shape[0]}, dims);
  const Dim column = pool.index(rows.shape.size(), shape[1]);
  uint64_t used = 0;
  for (const Dim dim : Substitution::of_indices({rows.old_indices[0], column})(dims)) used |= dim.index_mask();

  const Dims digits = unravel(pool.index(0, shape[0]), rows.shape);
  Dims kept_digits;
  Dims kept_shape;
  for (size_t axis = 0; axis < rows.shape.size(); ++axis) {
    const bool keeps = ((used >> axis) & 1U) != 0;
    kept_digits.push_back(keeps ? digits[axis] : 0);
    kept_shape.push_back(keeps ? rows.shape[axis] : 1);
  }
  count = product(kept_shape);
  number = ravel(kept_digits, kept_shape);
  example = ravel(unravel(pool.index(0, count), kept_shape), rows.shape);
}

}  // namespace pliant
