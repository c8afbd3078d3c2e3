#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <mutex>
#include <string>

#include "pliant/error.h"

namespace pliant::serve {

/// Tells a device that has failed for good from one that failed once. After an illegal address or a lost GPU, CUDA
/// fails every call until the process ends. After running out of memory it goes on.
class Health {
 public:
  /// `device` is as Engine::device gives it. Only a GPU is probed.
  void add_device(const std::string& device);
  /// `probe` throws if the device no longer works.
  void add_probe(const std::string& device, std::function<void()> probe);

  bool is_live() const { return is_live_; }
  /// Throws a 503, with the cause, once a device has failed for good.
  void check() const;

  /// Does `work`, and probes the devices if one of them fails in it.
  template <typename Work>
  auto watch(const Work& work) {
    check();
    try {
      return work();
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::kDevice) probe_after(error);
      throw;
    }
  }

 private:
  void probe_after(const Error& error);

  std::mutex mutex_;
  std::map<std::string, std::function<void()>> probes_;
  /// Written once, before `is_live_` falls.
  std::string cause_;
  std::atomic<bool> is_live_ = true;
};

}  // namespace pliant::serve
