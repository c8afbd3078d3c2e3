#pragma once

#include <vector>

#include "backends/cuda/device/device.h"

namespace pliant::cuda {

/// Device memory that grows. Where the GPU can map pages it stays at one address, so captured graphs stay good.
/// Use it inside a Device::Scope, and let no work be in flight when it is destroyed.
class Arena {
 public:
  explicit Arena(const Device& device);
  ~Arena();
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;

  /// Makes room for `bytes`. The contents may be lost.
  void reserve(size_t bytes);
  char* data() const { return data_; }

 private:
  void map_more(size_t bytes);

  const Device& device_;
  CUmemAllocationProp properties_{};
  size_t page_ = 0;
  size_t range_ = 0;  // of addresses; 0 if pages cannot be mapped
  std::vector<size_t> pieces_;
  std::shared_ptr<void> plain_;
  char* data_ = nullptr;
  size_t size_ = 0;
};

}  // namespace pliant::cuda
