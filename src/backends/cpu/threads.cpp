#include "backends/cpu/threads.h"

#include <omp.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <fstream>
#include <limits>
#include <string>

namespace pliant::cpu {
namespace {

constexpr int64_t kNoLimit = std::numeric_limits<int>::max();

int64_t cores_of_quota(int64_t quota, int64_t period) {
  return quota > 0 && period > 0 ? divide_up(quota, period) : kNoLimit;
}

/// Reads both versions of cgroups. "No limit" is spelled "max" or -1.
int64_t quota_in_folder(const std::string& folder) {
  int64_t quota = 0;
  int64_t period = 0;
  if (std::ifstream(folder + "/cpu.max") >> quota >> period) return cores_of_quota(quota, period);
  std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
  std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  return cores_of_quota(quota, period);
}

/// The tightest quota on the process's cgroup or any above it.
int64_t container_quota() {
  int64_t cores = kNoLimit;
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const size_t first = line.find(':');
    const size_t second = line.find(':', first + 1);
    if (second == std::string::npos) continue;
    const std::string controllers = "," + line.substr(first + 1, second - first - 1) + ",";
    const bool unified = controllers == ",,";
    if (!unified && controllers.find(",cpu,") == std::string::npos) continue;
    const std::string root = unified ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu";
    for (std::string path = line.substr(second + 1);; path.erase(path.rfind('/'))) {
      cores = std::min(cores, quota_in_folder(root + path));
      if (path.find('/') == std::string::npos) break;
    }
  }
  return cores;
}

struct alignas(kCacheLine) Share {
  std::atomic<int64_t> next;
  int64_t end;
};

}  // namespace

int usable_cores() {
  // OpenMP counts the affinity that the process started with, even after it has pinned this thread.
  return static_cast<int>(std::clamp<int64_t>(container_quota(), 1, omp_get_num_procs()));
}

void run_tasks(int threads, int64_t count, TaskFunction function, const void* state) {
  if (threads == 1 || count <= 1) {
    for (int64_t task = 0; task < count; ++task) function(state, task, 0);
    return;
  }
  constexpr int kMostShares = 64;
  const int share_count = std::min(threads, kMostShares);
  std::array<Share, kMostShares> shares;
  for (int k = 0; k < share_count; ++k) {
    shares[k].next.store(count * k / share_count, std::memory_order_relaxed);
    shares[k].end = count * (k + 1) / share_count;
  }
  // The team keeps its size even for a few tasks: libgomp ends the threads that a smaller team leaves out.
#pragma omp parallel num_threads(threads)
  {
    const int thread = omp_get_thread_num();
    for (int k = 0; k < share_count; ++k) {
      Share& share = shares[(thread + k) % share_count];
      while (share.next.load(std::memory_order_relaxed) < share.end) {
        const int64_t task = share.next.fetch_add(1, std::memory_order_relaxed);
        if (task < share.end) function(state, task, thread);
      }
    }
  }
}

}  // namespace pliant::cpu
