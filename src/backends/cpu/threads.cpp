#include "backends/cpu/threads.h"

#include <dlfcn.h>
#include <hwy/cache_control.h>
#include <omp.h>
#include <pthread.h>

#include <algorithm>
#include <exception>
#include <mutex>
#include <thread>
#include <utility>

#include "base/fail.h"

namespace pliant::cpu {
namespace {

/// Spins for some microseconds, and then offers the core to others between looks.
template <typename Condition>
void wait_until(const Condition& holds) {
  constexpr int kSpins = 400;
  for (int spins = 0; !holds();) {
    if (spins < kSpins) {
      ++spins;
      hwy::Pause();
    } else {
      std::this_thread::yield();
    }
  }
}

/// GNU OpenMP keeps each caller's last team for its next.
int& threads_held() {
  thread_local int count = 1;
  return count;
}

/// Bare threads, as OpenMP's are: a std::thread calls malloc, which would set 64 MB aside for each.
bool can_start_threads(int count) {
  std::mutex gate;
  const auto pass_gate = [](void* mutex) -> void* {
    const std::lock_guard passing(*static_cast<std::mutex*>(mutex));
    return nullptr;
  };
  std::vector<pthread_t> threads(static_cast<size_t>(count));
  auto next = threads.begin();
  gate.lock();
  while (next != threads.end() && pthread_create(&*next, nullptr, pass_gate, &gate) == 0) ++next;
  gate.unlock();
  std::for_each(threads.begin(), next, [](pthread_t thread) { pthread_join(thread, nullptr); });
  return next == threads.end();
}

/// GNU OpenMP in a forked child would wait for ever for its parent's threads, so they are ended before a fork, and each
/// side starts new ones. The function is looked up because PyTorch may have loaded an OpenMP that is too old to have
/// it.
[[gnu::constructor]] void end_threads_before_forks() {
  static const auto end_threads =
      reinterpret_cast<decltype(&omp_pause_resource_all)>(dlsym(RTLD_DEFAULT, "omp_pause_resource_all"));
  const auto before_fork = [] {
    end_threads(omp_pause_soft);
    threads_held() = 1;
  };
  if (end_threads != nullptr) pthread_atfork(before_fork, nullptr, nullptr);
}

}  // namespace

void require_threads(int threads) {
  if (threads == 1) return;
  if (threads > threads_held() && !can_start_threads(threads - threads_held())) {
    fail_device("cannot start {} threads: the process is at its limit on memory or on threads; ask for fewer", threads);
  }
  threads_held() = threads;
}

void Team::gather(int threads, const std::function<void(Team&)>& lead) {
  Team team(threads);
  if (threads == 1) return lead(team);
  require_threads(threads);
  std::exception_ptr failure;
#pragma omp parallel num_threads(threads)
  if (const int thread = omp_get_thread_num(); thread > 0) {
    team.stand_by(thread);
  } else {
    try {
      lead(team);
    } catch (...) {
      failure = std::current_exception();
    }
    team.issued_.store(-1, std::memory_order_release);
  }
  if (failure) std::rethrow_exception(failure);
}

void Team::run(int64_t count, TaskFunction function, const void* state) {
  const int64_t threads = std::ssize(shares_);
  if (threads == 1 || count <= 1) {
    for (int64_t task = 0; task < count; ++task) function(state, task, 0);
    return;
  }
  function_ = function;
  state_ = state;
  first_ticket_ = issued_.load(std::memory_order_relaxed);
  for (int64_t k = 0; k < threads; ++k) {
    // In this order: a new start is at or past the old end, so the share is empty until its new end is seen.
    shares_[k].next_ticket.store(first_ticket_ + count * k / threads, std::memory_order_relaxed);
    shares_[k].end_ticket.store(first_ticket_ + count * (k + 1) / threads, std::memory_order_release);
  }
  const int64_t end = first_ticket_ + count;
  issued_.store(end, std::memory_order_release);
  take_tasks(0);
  wait_until([&] { return finished_.load(std::memory_order_acquire) == end; });
  if (!has_failed_.load(std::memory_order_relaxed)) return;
  has_failed_ = false;
  std::rethrow_exception(std::exchange(failure_, nullptr));
}

void Team::take_tasks(int thread) noexcept {
  int64_t done = 0;
  for (size_t k = 0; k < shares_.size(); ++k) {
    Share& share = shares_[(static_cast<size_t>(thread) + k) % shares_.size()];
    const int64_t end = share.end_ticket.load(std::memory_order_acquire);
    for (int64_t ticket = share.next_ticket.load(std::memory_order_relaxed); ticket < end;) {
      if (!share.next_ticket.compare_exchange_weak(ticket, ticket + 1, std::memory_order_relaxed)) continue;
      try {
        function_(state_, ticket++ - first_ticket_, thread);
      } catch (...) {
        if (!has_failed_.exchange(true)) failure_ = std::current_exception();
      }
      ++done;
    }
  }
  if (done > 0) finished_.fetch_add(done, std::memory_order_release);
}

void Team::stand_by(int thread) {
  for (int64_t seen = 0; seen >= 0;) {
    wait_until([&] { return issued_.load(std::memory_order_relaxed) != seen; });
    seen = issued_.load(std::memory_order_acquire);
    take_tasks(thread);
  }
}

}  // namespace pliant::cpu
