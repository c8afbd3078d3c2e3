#pragma once

#include <functional>
#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

#include "backends/cuda/launch.h"
#include "plan/plan.h"

namespace pliant::cuda {

/// The constants that an engine's kernels have asked for. All of them are copied to the device, each to a multiple of
/// 256 bytes, so ask only for what a launch really uses. It may be used from several threads.
class Constants {
 public:
  /// Returns a host tensor, of any type and shape. It is called once, later, and on any thread.
  using Pack = std::function<Tensor()>;

  explicit Constants(const Plan& plan) : plan_(plan) {}

  /// Weights in a kernel's own arrangement. `key` must tell apart all that `pack` depends on: see `key_of`.
  Pointer packed(const std::string& key, Pack pack);
  /// Any buffer of the plan. A constant is dense, and of the buffer's type.
  Pointer buffer(BufferId id);

  /// Those numbered `first` and above.
  std::vector<Pack> packs_from(size_t first) const;

 private:
  const Plan& plan_;
  mutable std::mutex mutex_;
  std::unordered_map<std::string, int> ids_;
  std::vector<Pack> packs_;
};

/// Text that is the same only for the same view.
std::string key_of(const View& view);

}  // namespace pliant::cuda
