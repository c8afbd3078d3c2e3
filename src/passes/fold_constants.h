#pragma once

#include <vector>

#include "plan/plan.h"

namespace pliant {

/// By buffer: whether it is a constant, or `fold_constants` will make it one.
std::vector<bool> constant_buffers(const Plan& plan);

}  // namespace pliant
