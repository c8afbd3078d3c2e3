#pragma once

#include <functional>
#include <memory>

#include "backends/cpu/kernel.h"
#include "backends/cpu/machine.h"
#include "backends/cpu/sizes.h"
#include "backends/cpu/weights.h"
#include "plan/plan.h"

// The work on a step that is done once, whatever the sizes.
namespace pliant::cpu {

/// The plan, the step and the machine outlive what is made from them.
struct StepContext {
  const Plan& plan;
  const Step& step;
  const Machine& machine;
  Weights& weights;
};

/// Makes a step's kernel at sizes of which none is 0. It may be called from several threads.
using KernelMaker = std::function<std::unique_ptr<Kernel>(Sizes&)>;

/// Whether the second operand is packed ahead of time, and so may be of any type.
bool packs_weights(const Plan& plan, const MatMul& matmul);
bool packs_weights(const Plan& plan, const Conv& conv);

/// All other operands of a primitive must be float32: see widen_operands.
KernelMaker prepare(const StepContext& context, const Map& map);
KernelMaker prepare(const StepContext& context, const MatMul& matmul);
KernelMaker prepare(const StepContext& context, const Conv& conv);
KernelMaker prepare(const StepContext& context, const Attention& attention);
KernelMaker prepare(const StepContext& context, const Routine& routine);

/// Adds steps that convert what a primitive reads, and what Attention writes, where that is narrower than float32.
void widen_operands(Plan& plan);
/// Whether a step's primitive computes in float64, which only the plan's own interpreter does.
bool needs_doubles(const Plan& plan, const Step& step);

}  // namespace pliant::cpu
