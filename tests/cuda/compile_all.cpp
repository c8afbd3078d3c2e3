#include "cuda/compile_all.h"

#include <gtest/gtest.h>

#include "backends/cuda/device/compiler.h"
#include "base/parallel.h"
#include "pliant/error.h"

namespace pliant::testing {

void KernelSet::add(const std::vector<cuda::StepLaunches>& steps) {
  for (const cuda::StepLaunches& step : steps) {
    for (const cuda::Launch& launch : step.launches) {
      const auto* kernel = std::get_if<cuda::KernelLaunch>(&launch);
      if (kernel == nullptr) continue;
      names_.emplace(kernel->source, kernel->name);
      EXPECT_LE(kernel->shared_bytes, target_.shared_bytes) << kernel->name;
      EXPECT_LE(kernel->threads, 1024U) << kernel->name;
      EXPECT_TRUE(kernel->cluster == 1 || target_.sm >= 90) << kernel->name;
      EXPECT_TRUE(kernel->grid[0] > 0 && kernel->grid[0] % kernel->cluster == 0) << kernel->name;
    }
  }
}

void KernelSet::compile() const {
  const std::vector<std::pair<std::string, std::string>> kernels(names_.begin(), names_.end());
  const std::string dump = cuda::Switches::from_environment().dump;
  run_in_parallel(kernels.size(), [&](size_t i) {
    const auto& [source, name] = kernels[i];
    const std::string file = name + "_" + cuda::digest_of(source);
    if (!dump.empty()) cuda::write_whole_file(dump, file + ".cu", source);
    const std::string image = cuda::compile_kernel(name, source, target_.sm);
    if (!dump.empty()) cuda::write_whole_file(dump, file + ".cubin", image);
    EXPECT_NE(image.find(name), std::string::npos) << name;
  });
}

std::string nvrtc_problem() {
  try {
    cuda::nvrtc_version();
    return "";
  } catch (const Error& error) {
    return error.what();
  }
}

}  // namespace pliant::testing
