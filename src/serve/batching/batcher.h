#pragma once

#include <chrono>
#include <condition_variable>
#include <exception>
#include <functional>
#include <limits>
#include <list>
#include <mutex>
#include <thread>
#include <vector>

#include "serve/batching/rows.h"
#include "serve/batching/statistics.h"

namespace pliant::serve {

struct BatchPolicy {
  /// Of requests that are joined. A larger request runs by itself.
  int64_t max_rows = 32;
  size_t max_bytes = std::numeric_limits<size_t>::max();
  /// A batch of one of these sizes starts without waiting for more.
  std::vector<int64_t> preferred_rows;
  /// How long a request may wait for others while an instance is free.
  std::chrono::microseconds max_delay{0};
  /// Past either of these a request gets a 503.
  size_t max_queue = 1024;
  std::chrono::microseconds timeout = std::chrono::seconds(30);
};

struct Job {
  Tensors inputs;
  /// Jobs with the same key may be joined. One with none runs by itself.
  std::string key;
  int64_t rows = 1;
  /// The memory that it needs to run.
  size_t bytes = 0;
  /// The lowest goes first.
  uint64_t priority = 0;
  /// Counts only if it is shorter than the policy's.
  std::chrono::microseconds timeout = std::chrono::microseconds::max();
  /// Called once, on one of the batcher's threads, with the outputs or an error. It must not throw.
  std::function<void(Tensors, std::exception_ptr)> done;
};

/// One queue in front of a model's instances, each of which has a thread. Its end waits until every job is done.
class Batcher {
 public:
  using Instance = std::function<Tensors(const Tensors&)>;

  /// Batches are joined in memory from `allocate`.
  Batcher(std::vector<Instance> instances, BatchPolicy policy, BatchAxes input_axes, BatchAxes output_axes,
          const HostAllocator& allocate = allocate_host);
  ~Batcher();

  /// Never waits. Throws a 503 if the queue is full.
  void submit(Job job);
  /// Counts a request that never became a job.
  void count_refusal();
  Statistics statistics() const;
  /// From now on no request waits for others to join it.
  void hurry();

 private:
  using Clock = std::chrono::steady_clock;
  struct Waiting {
    Job job;
    Clock::time_point arrival;
    Clock::time_point deadline;
  };
  using Queue = std::list<Waiting>;

  void serve(const Instance& instance, RowJoiner joiner);
  /// Empty once the batcher is ending and nothing is left.
  Queue await_batch();
  /// The batch that `first` would lead. Empty if that should wait for more.
  std::vector<Queue::iterator> batch_from(Queue::iterator first, Clock::time_point now);
  void run(const Instance& instance, RowJoiner& joiner, Queue batch);
  void count_success(const Queue& batch, const std::array<Clock::time_point, 4>& marks);
  void fail(const Waiting& waiting, FailureReason reason, const std::exception_ptr& error);
  /// Has a thread of its own, since every instance may be in a long run.
  void expire_jobs();
  void dismiss_threads();

  BatchPolicy policy_;
  BatchAxes input_axes_;
  BatchAxes output_axes_;

  mutable std::mutex mutex_;
  Queue queue_;
  Statistics statistics_;
  bool is_hurrying_ = false;
  bool is_ending_ = false;
  std::condition_variable has_work_;
  Clock::time_point next_expiry_ = Clock::time_point::max();
  std::condition_variable has_earlier_expiry_;
  std::vector<std::jthread> threads_;
};

}  // namespace pliant::serve
