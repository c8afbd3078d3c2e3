#pragma once

#include <vector>

#include "plan/plan.h"

namespace pliant {

/// The rows of a [rows, columns] space that some expressions can tell apart, as when the rows are [batch * tokens] and
/// the expressions ignore the batch.
struct DistinctRows {
  DistinctRows(const Plan& plan, const Dims& shape, const std::vector<Expr>& values);

  Dim count;
  /// Which of them the row with the index of axis 0 is.
  Dim number;
  /// A row that stands for the one whose number is the index of axis 0 in a space of `count` rows.
  Dim example;
};

}  // namespace pliant
