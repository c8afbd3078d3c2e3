#include "base/cpu_quota.h"

#include <gtest/gtest.h>

#include <cstdint>

#include "support/scratch.h"

namespace pliant::testing {
namespace {

TEST(CpuQuota, IsTheTightestAboveTheProcessRoundedUp) {
  const Scratch root;
  EXPECT_EQ(read_cpu_quota(root.path("")), SIZE_MAX);
  root.write("proc/self/cgroup", "0::/pod/app\n");
  root.write("sys/fs/cgroup/pod/app/cpu.max", "max 100000\n");
  EXPECT_EQ(read_cpu_quota(root.path("")), SIZE_MAX);
  root.write("sys/fs/cgroup/cpu.max", "800000 100000\n");
  EXPECT_EQ(read_cpu_quota(root.path("")), 8U);
  root.write("sys/fs/cgroup/pod/cpu.max", "250000 100000\n");
  EXPECT_EQ(read_cpu_quota(root.path("")), 3U);
}

TEST(CpuQuota, IsReadFromTheFirstVersionOfCgroupsToo) {
  const Scratch root;
  root.write("proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/app\n");
  root.write("sys/fs/cgroup/cpu/app/cpu.cfs_period_us", "100000\n");
  root.write("sys/fs/cgroup/cpu/app/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(read_cpu_quota(root.path("")), SIZE_MAX);
  root.write("sys/fs/cgroup/cpu/app/cpu.cfs_quota_us", "50000\n");
  EXPECT_EQ(read_cpu_quota(root.path("")), 1U);
}

}  // namespace
}  // namespace pliant::testing
