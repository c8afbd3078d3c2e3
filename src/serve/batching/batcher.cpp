#include "serve/batching/batcher.h"

#include <algorithm>
#include <set>

#include "base/start_thread.h"
#include "serve/status.h"

namespace pliant::serve {
namespace {

/// Requests that run by themselves may have any number of rows, and the statistics must stay bounded.
constexpr size_t kMostBatchSizes = 1024;

}  // namespace

Batcher::Batcher(std::vector<Instance> instances, BatchPolicy policy, BatchAxes input_axes, BatchAxes output_axes,
                 const HostAllocator& allocate)
    : policy_(std::move(policy)), input_axes_(std::move(input_axes)), output_axes_(std::move(output_axes)) {
  threads_.reserve(instances.size() + 1);
  try {
    for (Instance& instance : instances)
      threads_.push_back(
          start_thread([this, allocate, own = std::move(instance)] { serve(own, RowJoiner(allocate)); }));
    threads_.push_back(start_thread([this] { expire_jobs(); }));
  } catch (...) {
    dismiss_threads();
    throw;
  }
}

Batcher::~Batcher() { dismiss_threads(); }

void Batcher::dismiss_threads() {
  const std::lock_guard lock(mutex_);
  is_ending_ = is_hurrying_ = true;
  has_work_.notify_all();
  has_earlier_expiry_.notify_all();
}

void Batcher::submit(Job job) {
  const Clock::time_point now = Clock::now();
  const Clock::time_point deadline = now + std::min(job.timeout, policy_.timeout);
  std::unique_lock lock(mutex_);
  if (queue_.size() >= policy_.max_queue) {
    statistics_.fail.add({});
    ++statistics_.failures[kRejected];
    fail_with(503, "Exceeds maximum queue size: {} requests are waiting for this model", queue_.size());
  }
  const auto goes_before = [&](const Waiting& other) { return other.job.priority <= job.priority; };
  const auto place = std::find_if(queue_.rbegin(), queue_.rend(), goes_before).base();
  queue_.insert(place, {std::move(job), now, deadline});
  if (deadline < next_expiry_) {
    next_expiry_ = deadline;
    has_earlier_expiry_.notify_one();
  }
  lock.unlock();
  has_work_.notify_one();
}

void Batcher::count_refusal() {
  const std::lock_guard lock(mutex_);
  statistics_.fail.add({});
  ++statistics_.failures[kOther];
}

Statistics Batcher::statistics() const {
  const std::lock_guard lock(mutex_);
  Statistics now = statistics_;
  now.pending = queue_.size();
  return now;
}

void Batcher::hurry() {
  const std::lock_guard lock(mutex_);
  is_hurrying_ = true;
  has_work_.notify_all();
}

void Batcher::serve(const Instance& instance, RowJoiner joiner) {
  for (Queue batch = await_batch(); !batch.empty(); batch = await_batch()) run(instance, joiner, std::move(batch));
}

Batcher::Queue Batcher::await_batch() {
  std::unique_lock lock(mutex_);
  while (!is_ending_ || !queue_.empty()) {
    const Clock::time_point now = Clock::now();
    Clock::time_point next_due = Clock::time_point::max();
    std::set<std::string_view> tried;
    for (auto first = queue_.begin(); first != queue_.end(); ++first) {
      if (!tried.insert(first->job.key).second) continue;
      Queue batch;
      for (const Queue::iterator member : batch_from(first, now)) batch.splice(batch.end(), queue_, member);
      if (!batch.empty()) {
        if (!queue_.empty()) has_work_.notify_one();
        return batch;
      }
      next_due = std::min(next_due, first->arrival + policy_.max_delay);
    }
    queue_.empty() ? has_work_.wait(lock) : static_cast<void>(has_work_.wait_until(lock, next_due));
  }
  return {};
}

std::vector<Batcher::Queue::iterator> Batcher::batch_from(Queue::iterator first, Clock::time_point now) {
  if (first->job.key.empty()) return {first};
  std::vector<Queue::iterator> members;
  int64_t rows = 0;
  size_t bytes = 0;
  size_t preferred_count = 0;
  bool is_full = false;
  for (auto next = first; next != queue_.end() && !is_full; ++next) {
    if (next->job.key != first->job.key) continue;
    rows += next->job.rows;
    bytes += next->job.bytes;
    is_full = rows >= policy_.max_rows || bytes >= policy_.max_bytes;
    if (next != first && (rows > policy_.max_rows || bytes > policy_.max_bytes)) break;
    members.push_back(next);
    if (std::ranges::count(policy_.preferred_rows, rows) > 0) preferred_count = members.size();
  }
  if (preferred_count > 0) members.resize(preferred_count);
  if (preferred_count == 0 && !is_full && !is_hurrying_ && now < first->arrival + policy_.max_delay) members.clear();
  return members;
}

void Batcher::run(const Instance& instance, RowJoiner& joiner, Queue batch) {
  std::array<Clock::time_point, 4> marks{Clock::now()};
  std::vector<Tensors> answers(batch.size());
  std::exception_ptr error;
  try {
    std::vector<const Tensors*> requests;
    for (const Waiting& waiting : batch) requests.push_back(&waiting.job.inputs);
    const Tensors inputs = batch.size() == 1 ? *requests[0] : joiner.join(requests, input_axes_);
    marks[1] = Clock::now();
    Tensors outputs = instance(inputs);
    marks[2] = Clock::now();
    if (batch.size() == 1) outputs.swap(answers[0]);
    for (const auto& [name, tensor] : outputs) {
      int64_t first = 0;
      for (auto answer = answers.begin(); const Waiting& waiting : batch) {
        answer++->emplace(name, take_rows(tensor, output_axes_.at(name), first, waiting.job.rows));
        first += waiting.job.rows;
      }
    }
    marks[3] = Clock::now();
  } catch (...) {
    error = std::current_exception();
  }

  if (!error) {
    count_success(batch, marks);
    for (auto answer = answers.begin(); const Waiting& waiting : batch) waiting.job.done(std::move(*answer++), nullptr);
  } else if (batch.size() == 1) {
    fail(batch.front(), kBackend, error);
  } else {
    // One request's contents may be at fault, or the batch may be too large for the device. Halving finds out.
    Queue front;
    front.splice(front.end(), batch, batch.begin(), std::next(batch.begin(), std::ssize(batch) / 2));
    run(instance, joiner, std::move(front));
    run(instance, joiner, std::move(batch));
  }
}

void Batcher::count_success(const Queue& batch, const std::array<Clock::time_point, 4>& marks) {
  const auto add_compute = [&](ComputeTallies& tallies) {
    tallies.input.add(marks[1] - marks[0]);
    tallies.infer.add(marks[2] - marks[1]);
    tallies.output.add(marks[3] - marks[2]);
  };
  const std::lock_guard lock(mutex_);
  int64_t rows = 0;
  for (const Waiting& waiting : batch) {
    rows += waiting.job.rows;
    statistics_.success.add(marks[3] - waiting.arrival);
    statistics_.queue.add(marks[0] - waiting.arrival);
    add_compute(statistics_.compute);
  }
  statistics_.last_inference = std::chrono::system_clock::now();
  statistics_.inference_count += static_cast<uint64_t>(rows);
  ++statistics_.execution_count;
  if (statistics_.batches.size() < kMostBatchSizes || statistics_.batches.contains(rows)) {
    add_compute(statistics_.batches[rows]);
  }
}

void Batcher::fail(const Waiting& waiting, FailureReason reason, const std::exception_ptr& error) {
  std::unique_lock lock(mutex_);
  statistics_.fail.add(Clock::now() - waiting.arrival);
  ++statistics_.failures[reason];
  lock.unlock();
  waiting.job.done({}, error);
}

void Batcher::expire_jobs() {
  std::unique_lock lock(mutex_);
  while (!is_ending_) {
    Queue expired;
    const Clock::time_point now = Clock::now();
    next_expiry_ = Clock::time_point::max();
    for (auto next = queue_.begin(); next != queue_.end();) {
      const auto waiting = next++;
      if (waiting->deadline > now) next_expiry_ = std::min(next_expiry_, waiting->deadline);
      if (waiting->deadline <= now) expired.splice(expired.end(), queue_, waiting);
    }
    if (expired.empty()) {
      const Clock::time_point wake = std::min(next_expiry_, now + std::chrono::hours(1));
      has_earlier_expiry_.wait_until(lock, wake);
      continue;
    }
    lock.unlock();
    for (const Waiting& waiting : expired) {
      const std::chrono::duration<double> waited = waiting.deadline - waiting.arrival;
      const std::string message =
          fmt::format("Request timeout expired: it waited {:g} s for this model", waited.count());
      fail(waiting, kRejected, std::make_exception_ptr(StatusError(503, message)));
    }
    expired.clear();
    lock.lock();
  }
}

}  // namespace pliant::serve
