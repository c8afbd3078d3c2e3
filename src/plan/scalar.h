#pragma once

#include <span>

#include "plan/op.h"

// What each scalar operation means. Constant folding and the reference back end use this, and the others match it.
namespace pliant {

/// For every operation that has operands, but for loads and reductions. `operand_type` is the last operand's.
/// A check is taken to pass: the caller makes it, and knows its site.
Scalar apply_scalar(Op op, DType type, DType operand_type, DType storage, std::span<const Scalar> args);

/// The operation with which a reduction combines two values, and the value that it starts from.
Op combiner_of(Op reduction);
Scalar identity_of(Op reduction, DType type);

Scalar read_scalar(DType storage, const void* data, int64_t index);
void write_scalar(DType storage, void* data, int64_t index, Scalar value);

}  // namespace pliant
