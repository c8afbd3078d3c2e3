#pragma once

#include <string_view>

#include "backends/cuda/implementation.h"

namespace pliant::cuda {

/// Plans every shape with one kernel, however poorly it suits, so that a new shape need not wait for its own. For a
/// product, it is the kernel that `implementation` chose at the shape `earlier`. A Map's own kernel rests on that
/// shape's alignment, so it has a plain one, compiled ahead of need. Null where there is no such thing.
std::unique_ptr<StepKernel> choose_stand_in(std::string_view implementation, const StepContext& context,
                                            const Binding& earlier);

}  // namespace pliant::cuda
