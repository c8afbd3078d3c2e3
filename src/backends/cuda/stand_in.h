#pragma once

#include <string_view>

#include "backends/cuda/implementation.h"

namespace pliant::cuda {

/// Plans every shape with the kernel that `implementation` chose at the shape `earlier`, however poorly it suits. That
/// kernel is compiled already, so a new shape need not wait for its own. Null where there is no such thing.
std::unique_ptr<StepKernel> choose_stand_in(std::string_view implementation, const StepContext& context,
                                            const Binding& earlier);

}  // namespace pliant::cuda
