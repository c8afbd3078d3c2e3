#pragma once

#include "backends/cuda/implementation.h"

namespace pliant::cuda {

std::unique_ptr<StepKernel> choose_routine(const StepContext& context);

/// Whether a run logs from the host between its launches, which a graph cannot do.
bool reports_while_running(const Plan& plan);

}  // namespace pliant::cuda
