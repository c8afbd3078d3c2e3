#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/cpu/kernel.h"

namespace pliant::cpu {

/// The cores that the process may use: its CPU affinity, cut to its container's quota.
int usable_cores();

using TaskFunction = void (*)(const void* state, int64_t task, int thread) noexcept;
void run_tasks(int threads, int64_t count, TaskFunction function, const void* state);

/// Calls work(task, thread) for each task below `count`. A thread starts on its own share, in order, and then helps
/// the others. `work` must not throw.
template <typename Work>
void parallel_for(int threads, int64_t count, const Work& work) {
  const TaskFunction call = [](const void* state, int64_t task, int thread) noexcept {
    (*static_cast<const Work*>(state))(task, thread);
  };
  run_tasks(threads, count, call, &work);
}

/// The same, but calls work(task, the thread's scratch memory).
template <typename Work>
void parallel_for(const Frame& frame, int64_t count, const Work& work) {
  parallel_for(frame.threads, count, [&](int64_t task, int thread) {
    work(task, frame.local + static_cast<size_t>(thread) * frame.local_pitch);
  });
}

/// A range cut into parts that differ by at most one `unit`.
struct Partition {
  int64_t total = 0;
  int64_t parts = 1;
  int64_t unit = 1;

  /// The fewest parts of at most about `largest` each.
  static Partition of(int64_t total, int64_t largest, int64_t unit = 1) {
    return {total, divide_up(divide_up(total, unit), largest < unit ? 1 : largest / unit), unit};
  }
  int64_t units() const { return divide_up(total, unit); }
  int64_t begin(int64_t part) const { return part == parts ? total : units() * part / parts * unit; }
  int64_t size(int64_t part) const { return begin(part + 1) - begin(part); }
  /// No part is larger. It is a multiple of `unit`.
  int64_t largest() const { return divide_up(units(), parts) * unit; }
};

}  // namespace pliant::cpu
