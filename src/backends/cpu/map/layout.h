#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "backends/cpu/sizes.h"
#include "plan/program.h"

namespace pliant::cpu {

/// A concrete Dim as constant + sum of strides[k] * (index of axis k) + sum of factor * term.
struct LinearForm {
  LinearForm(Dim dim, size_t rank);

  int64_t constant = 0;
  std::vector<int64_t> strides;
  std::vector<std::pair<int64_t, Dim>> terms;
};

/// The conditions that must all hold for `guard` to.
Dims conjuncts_of(Dim guard);

/// A Program at concrete sizes, with its iteration space seen as rows and columns. Vectors run along the columns.
struct Layout {
  Program program;
  std::vector<int64_t> shape;
  /// Both are outermost first. Several column axes are used only where every position runs through them as through one.
  std::vector<size_t> row_axes;
  std::vector<size_t> column_axes;
  /// Whether the program reduces along the last axis. If that is not the column axis, it is in neither list.
  bool reduces = false;
  /// For each write: whether it is made once a row, in a program that reduces.
  std::vector<bool> once_a_row;
  /// Whether some load or write crosses the columns, and is adjacent along the innermost row axis.
  bool transposes = false;
  /// Whether some index arithmetic is done for each column, and so is best spread over many rows.
  bool computes_columns = false;
  /// Whether writes may collide, so that their order matters.
  bool ordered = false;

  int64_t rows() const;
  int64_t columns() const;
  bool reduces_columns() const { return reduces && column_axes == std::vector{shape.size() - 1}; }
};

/// Picks the columns that make a Map's loads and writes cheapest.
Layout lay_out_map(Program program, const Dims& shape, Sizes& sizes);
/// The last axis as columns and the others as rows, which is how a product gives its results.
Layout lay_out_epilogue(Program program, const Dims& shape, Sizes& sizes);

}  // namespace pliant::cpu
