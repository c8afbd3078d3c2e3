#pragma once

#include <mutex>

#include "backends/cuda/device/device.h"
#include "backends/cuda/planner.h"
#include "runtime/backend.h"

namespace pliant::cuda {

/// A launch with its code loaded.
struct ReadyLaunch {
  Launch launch;
  CUfunction function = nullptr;
  size_t step = 0;
  /// Whether its step reads an input or writes an output, whose addresses may change from run to run.
  bool at_edge = false;
  DeviceSpan next_weights;
};

class CudaBoundPlan final : public BoundPlan {
 public:
  CudaBoundPlan(const Plan& source, Binding binding) : BoundPlan(std::move(binding)), plan(source) {}
  int kernel_count() const override { return static_cast<int>(launches.size()); }

  const Plan& plan;
  std::vector<ReadyLaunch> launches;
  std::vector<DeviceSpan> constants;
  size_t workspace_bytes = 0;
  std::vector<bool> uses_workspace;  // by step
};

class CudaExecutable final : public Executable {
 public:
  CudaExecutable(Device& device, const Switches& switches, Plan plan);

  const Plan& plan() const override { return plan_; }
  std::shared_ptr<const BoundPlan> bind(Binding binding) const override;
  /// Those on the device so far: kernels ask for weights when a shape first needs them.
  size_t weight_bytes() const override;

 private:
  void upload_new_constants() const;

  Device& device_;
  Switches switches_;
  Plan plan_;
  std::vector<bool> at_edge_;  // by step

  mutable std::mutex mutex_;
  mutable Planner planner_;
  mutable std::vector<DeviceSpan> constants_;
  mutable std::vector<std::shared_ptr<void>> blocks_;
};

}  // namespace pliant::cuda
