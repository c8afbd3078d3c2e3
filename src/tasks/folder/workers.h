#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <future>
#include <mutex>
#include <thread>
#include <vector>

namespace pliant {

/// Threads that take jobs in the order given. At their end they finish the jobs in hand and drop the rest.
class Workers {
 public:
  explicit Workers(size_t count) {
    while (threads_.size() < count) threads_.emplace_back([this](const std::stop_token& stop) { work(stop); });
  }

  size_t size() const { return threads_.size(); }

  template <typename Job>
  auto start(Job job) {
    const auto task = std::make_shared<std::packaged_task<decltype(job())()>>(std::move(job));
    auto result = task->get_future();
    const std::lock_guard lock(mutex_);
    jobs_.emplace_back([task] { (*task)(); });
    has_job_.notify_one();
    return result;
  }

 private:
  void work(const std::stop_token& stop) {
    while (true) {
      std::unique_lock lock(mutex_);
      has_job_.wait(lock, stop, [this] { return !jobs_.empty(); });
      if (stop.stop_requested()) return;
      const std::function<void()> job = std::move(jobs_.front());
      jobs_.pop_front();
      lock.unlock();
      job();
    }
  }

  std::mutex mutex_;
  std::condition_variable_any has_job_;
  std::deque<std::function<void()>> jobs_;
  std::vector<std::jthread> threads_;
};

}  // namespace pliant
