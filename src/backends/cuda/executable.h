#pragma once

#include <atomic>
#include <mutex>

#include "backends/cuda/device/device.h"
#include "backends/cuda/planner.h"
#include "backends/cuda/tuning.h"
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

/// All that one run launches.
struct Schedule {
  std::vector<ReadyLaunch> launches;
  std::vector<DeviceSpan> constants;
  size_t workspace_bytes = 0;
  std::vector<bool> uses_workspace;  // by step
};

class CudaBoundPlan final : public BoundPlan {
 public:
  /// With `settle`, `first` is provisional: it has stand-ins, while the kernels that suit the shape are compiled.
  CudaBoundPlan(const Plan& plan, Binding binding, Schedule first, std::function<Schedule()> settle = nullptr)
      : BoundPlan(std::move(binding)), plan_(plan), first_(std::move(first)), settle_(std::move(settle)) {}

  const Plan& plan() const { return plan_; }
  /// May be provisional the first time that it is called, unless `settled` has been.
  const Schedule& schedule_for_run() const;
  /// Waits for the kernels that suit this shape.
  const Schedule& settled() const;
  int kernel_count() const override { return static_cast<int>(settled().launches.size()); }

 private:
  const Plan& plan_;
  Schedule first_;
  std::function<Schedule()> settle_;
  mutable std::atomic<bool> used_ = false;
  mutable std::mutex settling_;
  mutable std::optional<Schedule> settled_;
};

class CudaExecutable final : public Executable {
 public:
  CudaExecutable(Device& device, const Switches& switches, Plan plan);
  ~CudaExecutable() override;

  const Plan& plan() const override { return plan_; }
  std::shared_ptr<const BoundPlan> bind(Binding binding) const override;
  /// Those on the device so far: kernels ask for weights when a shape first needs them.
  size_t weight_bytes() const override;

  int tune(Binding binding) const override;

 private:
  Binding with_own_layout(Binding binding) const;
  /// Loads the kernels and the weights. There is one entry for each step, but for the tuner's trials.
  Schedule load(std::vector<StepLaunches> steps) const;
  int tune_here(const Binding& binding) const;
  /// Returns the launches that it replaced.
  std::vector<StepLaunches> use_stand_ins(std::vector<StepLaunches>& steps, const Binding& binding) const;
  void upload_new_constants() const;

  Device& device_;
  Switches switches_;
  Plan plan_;
  TunedChoices tuned_;
  std::vector<bool> at_edge_;  // by step

  mutable std::mutex mutex_;
  mutable Planner planner_;
  mutable bool has_spares_ = false;
  mutable std::vector<DeviceSpan> constants_;
  mutable std::vector<std::shared_ptr<void>> blocks_;
};

}  // namespace pliant::cuda
