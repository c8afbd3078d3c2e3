#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "backends/cpu/kernel.h"
#include "plan/op.h"

// The unit of the Map interpreter's work: one operation on a block of rows and columns.
namespace pliant::cpu {

/// Where a value's rows lie. Columns are always adjacent.
struct Operand {
  std::byte* base = nullptr;
  /// Bytes from one row to the next; 0 if all rows are the same.
  int64_t stride = 0;
  /// If not null, each row's distance from `base` in bytes, in place of `stride`.
  const int64_t* offsets = nullptr;
  /// Whether a row is one element that stands for every column.
  bool broadcast = false;

  template <typename T>
  T* row(int64_t index) const {
    return reinterpret_cast<T*>(base + (offsets != nullptr ? offsets[index] : index * stride));
  }
};

constexpr size_t kMostOperands = 4;

struct Block {
  int64_t rows = 0;
  int64_t columns = 0;
  Operand out;
  std::array<Operand, kMostOperands> in;
  Failure* failure = nullptr;
};

using BlockFunction = void (*)(const Block&);

/// Any operation with operands but for loads and reductions. `operand_type` is the last operand's. Bools are bytes.
/// A check takes its site as one more operand.
BlockFunction block_function(Op op, DType type, DType operand_type, DType storage = DType::kF32);
/// Combines each row of in[0] into the single element of that row of `out`.
BlockFunction reduction_function(Op reduction, DType type);

/// Integer operations that Dims have and expressions do not.
enum class IndexOp : uint8_t { kFloorDiv, kMod, kBitsToF32, kBitsToF64 };
BlockFunction index_function(IndexOp op);

}  // namespace pliant::cpu
