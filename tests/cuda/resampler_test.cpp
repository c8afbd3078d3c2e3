#include "backends/cuda/resampler.h"

#include <gtest/gtest.h>

#include "cuda/compile_all.h"

// tests/tasks/feed_test.cpp runs these kernels.
namespace pliant::testing {
namespace {

TEST(CudaResampler, CompilesForTheOldestGpu) {
  if (!nvrtc_problem().empty()) GTEST_SKIP() << nvrtc_problem();
  KernelSet kernels(cuda::Target::t4());
  for (const cuda::KernelLaunch& kernel : cuda::resample_kernels()) kernels.add({{{kernel}}});
  EXPECT_EQ(kernels.size(), 2);
  kernels.compile();
}

}  // namespace
}  // namespace pliant::testing
