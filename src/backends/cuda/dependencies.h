#pragma once

#include <vector>

#include "plan/plan.h"
#include "runtime/binding.h"

// Which steps may run side by side.
namespace pliant::cuda {

/// Gives each small temporary memory of its own, so that sharing it orders no steps that are otherwise independent.
/// The arena grows by about an eighth at most.
void separate_small_temporaries(const Plan& plan, Binding& binding);

/// For each step, the fewest earlier steps that it must wait for. `uses_workspace` is by step.
std::vector<std::vector<size_t>> find_dependencies(const Plan& plan, const Binding& binding,
                                                   const std::vector<bool>& uses_workspace);

}  // namespace pliant::cuda
