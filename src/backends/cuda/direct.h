#pragma once

#include "backends/cuda/implementation.h"

namespace pliant::cuda {

/// Takes any MatMul or Conv, by the plain loops of kernels/direct.cuh.
std::unique_ptr<StepKernel> choose_direct(const StepContext& context);
/// The same, but only at shapes so small that one launch of ours beats a library's and an epilogue's.
std::unique_ptr<StepKernel> choose_small_direct(const StepContext& context);

}  // namespace pliant::cuda
