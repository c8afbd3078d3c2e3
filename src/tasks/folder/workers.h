#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <future>
#include <mutex>
#include <thread>
#include <vector>

#include "base/start_thread.h"

namespace pliant {

/// Threads that take jobs in strict turn. At their end they finish the jobs in hand and drop the rest.
///
/// malloc keeps a heap for each thread, as large as that thread ever needed. If any free thread took the next job, each
/// would sooner or later hold many pictures at once, and memory would creep up.
class Workers {
 public:
  explicit Workers(size_t count) : workers_(count) {}

  size_t size() const { return workers_.size(); }

  template <typename Job>
  auto start(Job job) {
    const auto task = std::make_shared<std::packaged_task<decltype(job())()>>(std::move(job));
    auto result = task->get_future();
    Worker& worker = workers_[started_++ % workers_.size()];
    const std::lock_guard lock(worker.mutex);
    worker.jobs.emplace_back([task] { (*task)(); });
    worker.has_job.notify_one();
    return result;
  }

 private:
  struct Worker {
    Worker() : thread(start_thread([this](const std::stop_token& stop) { work(stop); })) {}

    void work(const std::stop_token& stop) {
      while (true) {
        std::unique_lock lock(mutex);
        has_job.wait(lock, stop, [this] { return !jobs.empty(); });
        if (stop.stop_requested()) return;
        const std::function<void()> job = std::move(jobs.front());
        jobs.pop_front();
        lock.unlock();
        job();
      }
    }

    std::mutex mutex;
    std::condition_variable_any has_job;
    std::deque<std::function<void()>> jobs;
    std::jthread thread;
  };

  std::vector<Worker> workers_;
  size_t started_ = 0;
};

}  // namespace pliant
