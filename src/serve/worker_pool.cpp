#include "serve/worker_pool.h"

#include "base/start_thread.h"
#include "serve/status.h"

namespace pliant::serve {

WorkerPool::WorkerPool(int threads, size_t max_waiting) : max_waiting_(max_waiting) {
  threads_.resize(static_cast<size_t>(threads));
  for (std::jthread& thread : threads_) thread = start_thread([this](const std::stop_token& stop) { work(stop); });
}

void WorkerPool::post(std::function<void()> job) {
  const std::lock_guard lock(mutex_);
  if (jobs_.size() >= max_waiting_) fail_with(503, "the server is busy: {} requests are waiting", jobs_.size());
  jobs_.push_back(std::move(job));
  changed_.notify_one();
}

void WorkerPool::work(const std::stop_token& stop) {
  while (true) {
    std::unique_lock lock(mutex_);
    if (!changed_.wait(lock, stop, [this] { return !jobs_.empty(); })) return;
    const std::function<void()> job = std::move(jobs_.front());
    jobs_.pop_front();
    lock.unlock();
    job();
  }
}

}  // namespace pliant::serve
