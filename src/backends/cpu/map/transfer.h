#pragma once

#include <cstdint>
#include <limits>

#include "backends/cpu/map/block.h"

// Moves tiles between buffers and the interpreter's values.
namespace pliant::cpu {

/// Marks a row whose guard is false.
constexpr int64_t kSkippedRow = std::numeric_limits<int64_t>::min();

/// A tile's elements in a buffer: (r, c) is at starts[r] + c * column_stride + offsets(r, c), if guard(r, c).
struct Places {
  std::byte* buffer = nullptr;
  DType storage = DType::kF32;
  int64_t rows = 0;
  int64_t columns = 0;
  const int64_t* starts = nullptr;
  int64_t column_stride = 0;
  /// Either may be null.
  const Operand* offsets = nullptr;
  const Operand* guard = nullptr;
};

/// Whether each row is a plain array of a compute type. If so, `shift` is what to add to its start.
bool has_plain_rows(const Places& places, int64_t& shift);

/// Both convert between the storage type and its compute type. `gather` gives 0 where a guard is false.
void gather(const Places& places, const Operand& to);
void scatter(const Operand& from, const Places& places);

}  // namespace pliant::cpu
