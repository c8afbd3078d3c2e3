#include "stages/memory_pool.h"

#include <algorithm>
#include <bit>
#include <map>
#include <mutex>
#include <new>

namespace pliant {
namespace {

constexpr size_t kRunsKept = 16;
/// Above this, a block is not rounded up to a power of two, but to a multiple of it.
constexpr size_t kLargestStep = size_t{1} << 26;

size_t capacity_for(size_t bytes) {
  if (bytes <= kLargestStep) return std::bit_ceil(std::max(bytes, kArenaAlignment));
  return (bytes + kLargestStep - 1) / kLargestStep * kLargestStep;
}

}  // namespace

struct MemoryPool::Idle {
  struct Block {
    std::shared_ptr<void> memory;
    size_t last_run;
  };

  std::mutex mutex;  // an output may be let go on any thread
  std::map<size_t, std::vector<Block>> by_capacity;
  size_t run = 0;
};

MemoryPool::MemoryPool(Backend& backend) : backend_(backend), idle_(std::make_shared<Idle>()) {}

std::shared_ptr<void> MemoryPool::allocate(size_t bytes) {
  const size_t capacity = capacity_for(bytes);
  std::shared_ptr<void> memory;
  {
    const std::lock_guard lock(idle_->mutex);
    std::vector<Idle::Block>& blocks = idle_->by_capacity[capacity];
    if (!blocks.empty()) {
      memory = std::move(blocks.back().memory);
      blocks.pop_back();
    } else if (capacity > kLargestStep) {  // a tensor that keeps growing must not leave every size behind
      for (auto& [size, others] : idle_->by_capacity) {
        if (size > kLargestStep && size < capacity) others.clear();
      }
    }
  }
  if (!memory) memory = backend_.allocate(capacity);
  void* address = memory.get();
  return {address, [memory = std::move(memory), capacity, pool = std::weak_ptr(idle_)](void*) mutable {
            const std::shared_ptr<Idle> idle = pool.lock();
            if (!idle) return;
            const std::lock_guard lock(idle->mutex);
            try {
              idle->by_capacity[capacity].push_back({std::move(memory), idle->run});
            } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the block is freed instead
            }
          }};
}

void MemoryPool::trim() {
  const std::lock_guard lock(idle_->mutex);
  const size_t run = ++idle_->run;
  for (auto& [capacity, blocks] : idle_->by_capacity)
    std::erase_if(blocks, [&](const Idle::Block& block) { return block.last_run + kRunsKept < run; });
}

}  // namespace pliant
