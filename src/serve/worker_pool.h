#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace pliant::serve {

/// Threads for work that may block, behind a bounded queue. At its end it finishes every job.
class WorkerPool {
 public:
  WorkerPool(int threads, size_t max_waiting);

  /// Throws a 503 if the queue is full. `job` must not throw.
  void post(std::function<void()> job);

 private:
  void work(const std::stop_token& stop);

  size_t max_waiting_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<std::function<void()>> jobs_;
  std::vector<std::jthread> threads_;
};

}  // namespace pliant::serve
