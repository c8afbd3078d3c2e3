#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "backends/cuda/implementation.h"

namespace pliant::cuda {

/// Chooses the launches of a plan's steps. It needs no GPU, and is used by one thread at a time.
class Planner {
 public:
  /// `plan` must outlive it. `skip` is as in Switches.
  Planner(const Plan& plan, const Target& target, const std::string& skip = "");

  /// One entry for each step. `preferred` may name a candidate for each.
  std::vector<StepLaunches> plan(const Binding& binding, std::span<const std::string> preferred = {});
  /// The ways to run a product or a convolution that are worth timing.
  std::vector<std::string> candidates() const;
  /// Nothing if there is no such candidate, or it does not take the step.
  std::optional<StepLaunches> plan_with(size_t step, const Binding& binding, const std::string& candidate);
  /// Plans a step that has been planned before with a kernel that serves every shape, if it can. See stand_in.h.
  std::optional<StepLaunches> plan_stand_in(size_t step, const Binding& binding);
  /// The stand-ins that other shapes may need and that `plan` did not give, for a shape that has been planned.
  std::vector<StepLaunches> plan_spares(const Binding& binding);
  const Constants& constants() const { return constants_; }

 private:
  struct StepState {
    /// The answers of the implementations that have been asked so far.
    std::vector<std::unique_ptr<StepKernel>> kernels;
    std::map<std::string, std::unique_ptr<StepKernel>> candidates;
    /// The first to take the step, and the symbols that it had.
    std::string_view first_implementation;
    std::vector<int64_t> first_symbols;
    std::optional<std::unique_ptr<StepKernel>> stand_in;
  };

  std::unique_ptr<StepKernel> choose_candidate(const StepContext& context, const std::string& candidate) const;
  StepLaunches plan_step(size_t number, const Binding& binding);

  const Plan& plan_;
  Target target_;
  Constants constants_;
  std::vector<Implementation> implementations_;
  std::vector<StepState> steps_;
};

}  // namespace pliant::cuda
