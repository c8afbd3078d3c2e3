#pragma once

#include <memory>
#include <string>

#include "backends/cuda/device/driver.h"
#include "backends/cuda/device/kernel_cache.h"
#include "backends/cuda/target.h"

namespace pliant::cuda {

/// One GPU, through its primary context, which PyTorch and others share. It lives as long as the process, and may be
/// used from several threads.
class Device {
 public:
  /// Throws an Error that says what is missing.
  static Device& open(int index);

  /// Makes the device current in this thread for a while. Calls of the driver need one; the methods below do not.
  class Scope {
   public:
    explicit Scope(const Device& device);
    ~Scope();
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
  };

  int index() const { return index_; }
  const std::string& name() const { return name_; }
  const Target& target() const { return target_; }
  size_t total_bytes() const { return total_bytes_; }
  size_t free_bytes() const;
  int attribute(CUdevice_attribute which) const;

  /// `purpose` goes into the error, if there is no room.
  std::shared_ptr<void> allocate(size_t bytes, std::string_view purpose) const;
  /// Page-locked, so that every GPU reads it directly. Null if the system will not lock that much.
  std::shared_ptr<void> pin_host_memory(size_t bytes) const;
  /// As `check`, for a call that allocates.
  void check_allocation(CUresult result, size_t bytes, std::string_view purpose) const;
  /// Between any two of host and device memory. It waits for the copy, and for nothing else.
  void copy(void* to, const void* from, size_t bytes) const;

  KernelCache& kernels() { return kernels_; }

 private:
  explicit Device(int index);

  int index_;
  CUdevice handle_ = 0;
  CUcontext context_ = nullptr;
  CUstream copy_stream_ = nullptr;
  std::string name_;
  Target target_;
  size_t total_bytes_ = 0;
  KernelCache kernels_{*this};
};

inline CUdeviceptr device_pointer(const void* address) { return reinterpret_cast<CUdeviceptr>(address); }

}  // namespace pliant::cuda
