#pragma once

#include <string>

#include "backends/cuda/device/disk_cache.h"
#include "plan/plan.h"
#include "runtime/binding.h"

namespace pliant::cuda {

/// The candidates that timing found to beat the default, kept on disk. Losing one costs only speed.
class TunedChoices {
 public:
  /// `machine` names the GPU and whatever else the timings hang on.
  TunedChoices(DiskCache cache, std::string machine) : cache_(std::move(cache)), machine_(std::move(machine)) {}

  /// The same for steps that do the same work, in any plan. Empty for a step that has no candidates.
  std::string key(const Plan& plan, const Step& step, const Binding& binding) const;
  /// Empty stands for the default.
  std::string find(const std::string& key) const;
  /// Throws if it cannot be kept.
  void store(const std::string& key, const std::string& candidate) const;

 private:
  DiskCache cache_;
  std::string machine_;
};

}  // namespace pliant::cuda
