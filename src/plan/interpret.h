#pragma once

#include <span>

#include "plan/plan.h"

namespace pliant {

/// Runs one step with plain loops: the meaning of a plan. `memory` has the address of each buffer that is not a
/// constant, by id.
void interpret(const Plan& plan, const Step& step, std::span<const int64_t> symbols, std::span<void* const> memory);

/// Copies a view of a constant, of constant shape, into a dense and aligned tensor of `type`. Back ends pack weights
/// from this.
Tensor gather_constant(const Plan& plan, const View& view, DType type);

}  // namespace pliant
