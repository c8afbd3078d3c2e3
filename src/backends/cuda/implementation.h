#pragma once

#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "backends/cuda/constants.h"
#include "backends/cuda/launch.h"
#include "backends/cuda/target.h"
#include "plan/plan.h"
#include "runtime/binding.h"

namespace pliant::cuda {

/// Everything named here outlives the StepKernel and its launches, so keep a copy.
struct StepContext {
  const Plan& plan;
  const Step& step;
  const Target& target;
  Constants& constants;

  /// The first element of a view, as it lies in its buffer.
  Pointer pointer_to(const View& view, const Binding& binding) const {
    const auto bytes = static_cast<int64_t>(size_of(plan.buffer(view.buffer).type));
    return constants.buffer(view.buffer) + binding.value(view.offset) * bytes;
  }
};

/// One way to run one step, for any shape. It touches no GPU.
class StepKernel {
 public:
  virtual ~StepKernel() = default;

  /// Must be quick. Returns nothing to leave this shape to the next implementation. Calls never overlap.
  /// No size of the step's own shape is 0 (a Map's reduced axis aside), but a depth or a count of keys may be.
  virtual std::optional<StepLaunches> plan(const Binding& binding) = 0;
};

struct Implementation {
  /// As PLIANT_CUDA_SKIP spells it.
  std::string_view name;
  /// Called at most once for a step, of any primitive. Returns null for one that it can never take.
  std::unique_ptr<StepKernel> (*choose)(const StepContext& context);
};

/// Each list is tried in order. These two come before the libraries and the generic kernels.
std::vector<Implementation> hopper_implementations();
std::vector<Implementation> attention_implementations();

}  // namespace pliant::cuda
