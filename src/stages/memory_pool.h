#pragma once

#include <memory>

#include "runtime/backend.h"

namespace pliant {

/// Device memory for the tensors between stages, since a GPU's own allocator is slow and waits for the device. A block
/// is lent again as soon as it is let go, which is safe for work on one stream. Blocks may outlive the pool.
class MemoryPool {
 public:
  explicit MemoryPool(Backend& backend);

  std::shared_ptr<void> allocate(size_t bytes);
  /// Marks the end of a run, and frees the blocks that the last few runs have not used.
  void trim();

 private:
  struct Idle;

  Backend& backend_;
  std::shared_ptr<Idle> idle_;
};

}  // namespace pliant
