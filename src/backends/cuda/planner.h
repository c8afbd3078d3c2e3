#pragma once

#include <string>
#include <vector>

#include "backends/cuda/implementation.h"

namespace pliant::cuda {

/// Chooses the launches of a plan's steps. It needs no GPU, and is used by one thread at a time.
class Planner {
 public:
  /// `plan` must outlive it. `skip` is as in Switches.
  Planner(const Plan& plan, const Target& target, const std::string& skip = "");

  /// One entry for each step.
  std::vector<StepLaunches> plan(const Binding& binding);
  const Constants& constants() const { return constants_; }

 private:
  StepLaunches plan_step(size_t number, const Binding& binding);

  const Plan& plan_;
  Target target_;
  Constants constants_;
  std::vector<Implementation> implementations_;
  /// By step, the answers of the implementations that have been asked so far.
  std::vector<std::vector<std::unique_ptr<StepKernel>>> kernels_;
};

}  // namespace pliant::cuda
