#pragma once

#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>

#include "base/memory.h"
#include "pliant/tensor.h"

namespace pliant::serve {

/// The batch axis of each tensor that has one.
using BatchAxes = std::map<std::string, size_t>;

using HostAllocator = std::function<std::shared_ptr<void>(size_t bytes)>;

/// Joins requests' inputs, in memory that it uses again for the next batch.
class RowJoiner {
 public:
  explicit RowJoiner(HostAllocator allocate = allocate_host) : allocate_(std::move(allocate)) {}

  /// The requests differ only along `axes`. An input without one is taken from the first.
  Tensors join(std::span<const Tensors* const> requests, const BatchAxes& axes);

 private:
  struct Buffer {
    std::shared_ptr<void> memory;
    size_t bytes = 0;
  };

  HostAllocator allocate_;
  std::map<std::string, Buffer> buffers_;
};

/// `count` rows along `axis`, from `first` on. They share the tensor's memory where they lie together.
Tensor take_rows(const Tensor& tensor, size_t axis, int64_t first, int64_t count);

}  // namespace pliant::serve
