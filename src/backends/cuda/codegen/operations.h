#pragma once

#include <string>
#include <vector>

#include "plan/program.h"

// Scalar operations as CUDA C++, in terms of kernels/scalar.cuh.
namespace pliant::cuda {

/// For one of the four compute types.
std::string type_text(DType type);
std::string literal_text(DType type, Scalar value);

/// For every operation that has operands, but for loads, reductions and checks. `operand_type` is the last
/// operand's. With `quick`, float32 functions may be approximate.
std::string operation_text(const Instruction& instruction, DType operand_type, const std::vector<std::string>& args,
                           bool quick);

}  // namespace pliant::cuda
