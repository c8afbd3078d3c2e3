#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <vector>

#include "backends/cpu/kernel.h"

namespace pliant::cpu {

/// Throws unless OpenMP could have `threads` threads for this caller. Where it cannot start one, it ends the process.
void require_threads(int threads);

/// OpenMP's threads, held for a stretch of work. A loop ends when its tasks are done, not when every thread has come to
/// a barrier. So a core that another program has taken delays only the task that it was running.
class Team {
 public:
  /// Runs `lead` on this thread while the others stand by for its loops. Exceptions are thrown once they have left.
  static void gather(int threads, const std::function<void(Team&)>& lead);

  /// Calls work(task, thread) for each task below `count`. A thread starts on its own share, in order, and then helps
  /// the others. The first exception is thrown once every task has ended.
  template <typename Work>
  void for_each(int64_t count, const Work& work) {
    const TaskFunction call = [](const void* state, int64_t task, int thread) {
      (*static_cast<const Work*>(state))(task, thread);
    };
    run(count, call, &work);
  }

 private:
  using TaskFunction = void (*)(const void* state, int64_t task, int thread);

  /// Tickets number the tasks of all loops in turn, so that a thread that is late cannot take one of a loop gone by.
  struct alignas(kCacheLine) Share {
    std::atomic<int64_t> next_ticket = 0;
    std::atomic<int64_t> end_ticket = 0;
  };

  explicit Team(int threads) : shares_(static_cast<size_t>(threads)) {}
  void run(int64_t count, TaskFunction function, const void* state);
  void take_tasks(int thread) noexcept;
  void stand_by(int thread);

  std::vector<Share> shares_;
  TaskFunction function_ = nullptr;
  const void* state_ = nullptr;
  int64_t first_ticket_ = 0;
  std::atomic<bool> has_failed_ = false;
  std::exception_ptr failure_;
  /// Negative once the team is dismissed.
  std::atomic<int64_t> issued_ = 0;
  alignas(kCacheLine) std::atomic<int64_t> finished_ = 0;
};

/// Calls work(task, the thread's scratch memory) for each task below `count`.
template <typename Work>
void parallel_for(const Frame& frame, int64_t count, const Work& work) {
  frame.team->for_each(count, [&](int64_t task, int thread) {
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
