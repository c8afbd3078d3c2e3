#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>

#include "base/rounding.h"
#include "plan/expr.h"

namespace pliant::cpu {

constexpr size_t kCacheLine = 64;

/// The first check that failed in a run. Threads note it here, because they may not throw.
struct Failure {
  struct Check {
    Op op = Op::kCheckIndex;
    /// See plan/faults.h.
    int64_t site = 0;
    int64_t index = 0;
    int64_t size = 0;
  };

  std::atomic<bool> happened = false;
  Check first;

  void note(const Check& check) {
    if (!happened.exchange(true)) first = check;
  }
};

class Team;

/// The memory and the threads of one run.
struct Frame {
  std::span<void* const> buffers;
  /// Scratch memory that all threads see.
  std::byte* shared = nullptr;
  /// Thread t's own scratch memory starts at local + t * local_pitch.
  std::byte* local = nullptr;
  size_t local_pitch = 0;
  int threads = 1;
  /// Null for a kernel that starts threads itself.
  Team* team = nullptr;
  Failure* failure = nullptr;

  float* floats(BufferId id) const { return static_cast<float*>(buffers[static_cast<size_t>(id)]); }
};

/// Hands out places in a block of scratch memory, each on a cache line.
class ScratchLayout {
 public:
  template <typename T>
  size_t add(int64_t count) {
    const size_t offset = bytes_;
    bytes_ += static_cast<size_t>(round_up(count * static_cast<int64_t>(sizeof(T)), kCacheLine));
    return offset;
  }
  size_t bytes() const { return bytes_; }

 private:
  size_t bytes_ = 0;
};

template <typename T>
T* place_in(std::byte* scratch, size_t offset) {
  return reinterpret_cast<T*>(scratch + offset);
}

/// One step at concrete sizes. Immutable once made, and shared between contexts.
class Kernel {
 public:
  virtual ~Kernel() = default;
  virtual void run(const Frame& frame) const = 0;
  /// Whether it opens OpenMP regions of its own, and so must run outside a Team.
  virtual bool starts_threads() const { return false; }

  size_t shared_bytes() const { return shared_.bytes(); }
  size_t local_bytes() const { return local_.bytes(); }

 protected:
  ScratchLayout shared_;
  ScratchLayout local_;
};

}  // namespace pliant::cpu
