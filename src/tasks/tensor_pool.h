#pragma once

#include <memory>
#include <string>

#include "pliant/tensor.h"
#include "stages/memory_pool.h"

namespace pliant {

/// Tensors on a device, whose memory is used again once they are gone. Several threads may use it.
class TensorPool {
 public:
  /// `device` is as Engine::device gives it. The reference back end serves for the host, since it starts no threads.
  explicit TensorPool(const std::string& device)
      : backend_(open_backend(device.starts_with("cuda") ? device : "reference")), memory_(*backend_) {}

  /// An uninitialised tensor, which may outlive the pool.
  Tensor lend(DType type, const Shape& shape) const {
    const std::shared_ptr<void> block = memory_.allocate(static_cast<size_t>(element_count(shape)) * size_of(type));
    memory_.trim();
    return {type, shape, block.get(), block, backend_->location()};
  }

 private:
  std::shared_ptr<Backend> backend_;
  mutable MemoryPool memory_;
};

}  // namespace pliant
