#pragma once

#include <vector>

#include "plan/plan.h"

namespace pliant {

/// One scalar operation. `args` are the numbers of earlier instructions.
struct Instruction {
  Op op = Op::kConstant;
  DType type = DType::kF32;
  /// A kLoad has none, or one: an int64 count of elements to add to its position.
  std::vector<int> args;
  Scalar constant;              // kConstant
  DType storage = DType::kF32;  // kLoad: the buffer's type. kNarrow
  BufferId buffer = -1;         // kLoad
  Dim dim;                      // kLoad: the position, in elements. kDim and kRealDim: the value
  Dim guard = 1;                // kLoad
  /// Bit k is set if the value may change along axis k of the step.
  uint64_t index_mask = 0;
  /// The longest chain of reductions that it waits for, itself included.
  int stage = 0;
};

struct Write {
  BufferId buffer = -1;
  DType storage = DType::kF32;
  Dim position;
  Dim guard = 1;
  /// An instruction whose value is added to the position, or -1.
  int indirect = -1;
  /// An instruction of the type compute_type(storage).
  int value = 0;
};

/// A step's stores as straight-line code with flat positions and no repeats: what a back end compiles or interprets.
struct Program {
  std::vector<Instruction> code;
  std::vector<Write> writes;
};

Program make_program(const Plan& plan, const Step& step);

}  // namespace pliant
