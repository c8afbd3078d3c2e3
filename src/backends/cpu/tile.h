#pragma once

#include <cstdint>

namespace pliant::cpu {

/// Part of an iteration space.
struct Tile {
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t first_row = 0;
  int64_t first_column = 0;
  /// If not null, the number of each row, in place of first_row.
  const int64_t* row_numbers = nullptr;
  /// What the step's primitive computed for the tile, and the elements from one of its rows to the next.
  float* results = nullptr;
  int64_t results_stride = 0;

  int64_t row_number(int64_t row) const { return row_numbers != nullptr ? row_numbers[row] : first_row + row; }
};

}  // namespace pliant::cpu
