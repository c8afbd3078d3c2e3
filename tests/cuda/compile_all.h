#pragma once

#include <map>
#include <string>
#include <vector>

#include "backends/cuda/planner.h"

namespace pliant::testing {

/// Collects the kernels of plans, and compiles each once. It needs NVRTC, but no GPU.
class KernelSet {
 public:
  explicit KernelSet(const cuda::Target& target) : target_(target) {}

  /// Also checks that each launch is within the target's limits.
  void add(const std::vector<cuda::StepLaunches>& steps);
  size_t size() const { return names_.size(); }
  /// Throws if one does not compile.
  void compile() const;

 private:
  cuda::Target target_;
  std::map<std::string, std::string> names_;  // by source
};

/// Why kernels cannot be compiled here, or nothing.
std::string nvrtc_problem();

}  // namespace pliant::testing
