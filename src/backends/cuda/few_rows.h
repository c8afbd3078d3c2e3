#pragma once

#include "backends/cuda/implementation.h"

namespace pliant::cuda {

/// Takes fp16 products that are too small or too thin for a tiled kernel to pay. See kernels/few_rows.cuh.
std::unique_ptr<StepKernel> choose_few_rows(const StepContext& context);

}  // namespace pliant::cuda
