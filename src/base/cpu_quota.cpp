#include "base/cpu_quota.h"

#include <algorithm>
#include <cstdint>
#include <fstream>

#include "base/rounding.h"

namespace pliant {
namespace {

/// Reads both versions of cgroups. "No limit" is spelled "max" or -1.
size_t quota_in_folder(const std::string& folder) {
  int64_t quota = 0;
  int64_t period = 0;
  if (!(std::ifstream(folder + "/cpu.max") >> quota >> period)) {
    std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? static_cast<size_t>(divide_up(quota, period)) : SIZE_MAX;
}

}  // namespace

size_t read_cpu_quota(const std::string& root) {
  size_t cores = SIZE_MAX;
  std::ifstream groups(root + "/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const size_t first = line.find(':');
    const size_t second = line.find(':', first + 1);
    if (second == std::string::npos) continue;
    const std::string controllers = "," + line.substr(first + 1, second - first - 1) + ",";
    const bool unified = controllers == ",,";
    if (!unified && controllers.find(",cpu,") == std::string::npos) continue;
    const std::string mount = root + (unified ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu");
    for (std::string path = line.substr(second + 1);; path.erase(path.rfind('/'))) {
      cores = std::min(cores, quota_in_folder(mount + path));
      if (path.find('/') == std::string::npos) break;
    }
  }
  return cores;
}

}  // namespace pliant
