#pragma once

#include "backends/cuda/implementation.h"

// Planning opens no library: the first run does.
namespace pliant::cuda {

std::unique_ptr<StepKernel> choose_cublas(const StepContext& context);
std::unique_ptr<StepKernel> choose_cudnn(const StepContext& context);

}  // namespace pliant::cuda
