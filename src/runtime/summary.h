#pragma once

#include <string>

#include "runtime/binding.h"

namespace pliant {

/// One line on a step at concrete sizes, the same for steps that do the same work: "MatMul 4096x3072 by 768 +gelu".
std::string summarise(const Plan& plan, const Step& step, const Binding& binding);

}  // namespace pliant
