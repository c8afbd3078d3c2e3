#pragma once

#include "backends/cuda/implementation.h"

namespace pliant::cuda {

/// Takes 16-bit products that are too small or too thin for a tiled kernel to pay. See kernels/few_rows.cuh.
std::unique_ptr<StepKernel> choose_few_rows(const StepContext& context);
/// For a step that it took at the shape `earlier`: takes any size, with the same kernel.
std::unique_ptr<StepKernel> choose_few_rows_as_for(const StepContext& context, const Binding& earlier);

}  // namespace pliant::cuda
