#pragma once

#include <future>
#include <list>
#include <mutex>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "backends/cuda/device/driver.h"
#include "backends/cuda/launch.h"

namespace pliant::cuda {

class Device;

/// The kernels that are loaded on one device. It may be used from several threads.
class KernelCache {
 public:
  using Launches = std::span<const KernelLaunch* const>;

  explicit KernelCache(const Device& device) : device_(device) {}

  bool is_loaded(const KernelLaunch& launch) const;
  /// The launches' functions. New ones are compiled side by side, and written to the folder `dump`, if one is named.
  std::vector<CUfunction> load(Launches launches, const std::string& dump);
  /// Starts on the same work, and returns. A failure is left for `load` to meet.
  void load_in_background(Launches launches, const std::string& dump);
  void wait_for_background();

 private:
  struct Job {
    std::string key;
    KernelLaunch launch;
    std::promise<CUfunction> function;
  };

  /// Adds jobs for the kernels that nobody has begun.
  std::vector<std::shared_future<CUfunction>> claim(Launches launches, std::vector<Job>& jobs);
  void run(std::vector<Job>& jobs, const std::string& dump);
  CUfunction load_function(const KernelLaunch& launch, const std::string& image) const;

  const Device& device_;
  mutable std::mutex mutex_;
  std::unordered_map<std::string, std::shared_future<CUfunction>> functions_;
  std::list<std::future<void>> background_;
};

}  // namespace pliant::cuda
