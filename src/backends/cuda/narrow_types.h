#pragma once

#include "pliant/tensor.h"

// The two types that tensor cores multiply.
namespace pliant::cuda {

constexpr bool is_narrow(DType type) { return type == DType::kF16 || type == DType::kBF16; }

/// Whether the tensor cores of an architecture take the type.
constexpr bool multiplies(int sm, DType type) { return type == DType::kF16 || (type == DType::kBF16 && sm >= 80); }

/// What a kernel's source starts with, to multiply that type. See kernels/tensor_core_type.cuh.
constexpr const char* prelude_for(DType type) { return type == DType::kBF16 ? "#define PLIANT_BFLOAT\n" : ""; }

}  // namespace pliant::cuda
