#pragma once

#include "backends/cuda/hopper_layout.h"
#include "backends/cuda/implementation.h"

namespace pliant::cuda {

/// Products and convolutions with constant 16-bit weights, on SM90.
std::unique_ptr<StepKernel> choose_hopper_gemm(const StepContext& context);
/// The same with one fixed choice. It declines the shapes that the choice does not suit.
std::unique_ptr<StepKernel> choose_hopper_gemm_with(const StepContext& context, const GemmChoice& choice);
/// Convolutions of up to four channels, on SM90.
std::unique_ptr<StepKernel> choose_hopper_stem(const StepContext& context);
/// Convolutions with one channel in each group, on any GPU.
std::unique_ptr<StepKernel> choose_depthwise(const StepContext& context);

}  // namespace pliant::cuda
