#include "base/parallel.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <mutex>
#include <thread>
#include <vector>

#include "base/cpu_quota.h"

namespace pliant {
namespace {

// Compiling one kernel, the largest user, takes a few hundred MB.
constexpr size_t kMostThreads = 16;

}  // namespace

size_t cores_in_affinity() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof(cores), &cores) == 0 ? static_cast<size_t>(CPU_COUNT(&cores)) : 1;
}

size_t usable_cores(size_t cores) {
  static const size_t quota = read_cpu_quota();
  return std::min(cores, quota);
}

void run_in_parallel(size_t count, const std::function<void(size_t)>& work) {
  std::atomic<size_t> next = 0;
  std::mutex mutex;
  std::exception_ptr failure;
  const auto drain = [&] {
    for (size_t item = next++; item < count; item = next++) {
      try {
        work(item);
      } catch (...) {
        const std::lock_guard lock(mutex);
        if (!failure) failure = std::current_exception();
        next = count;
      }
    }
  };
  {
    std::vector<std::jthread> threads;
    const size_t wanted = std::min({count, usable_cores(), kMostThreads});
    try {
      while (threads.size() + 1 < wanted) threads.emplace_back(drain);
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the threads that did start do all the work
    }
    drain();
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace pliant
