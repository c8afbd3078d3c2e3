#include "runtime/backend.h"

#include "backends/cuda/device/compiler.h"
#include "backends/cuda/executable.h"
#include "backends/cuda/executor.h"
#include "backends/cuda/library/libraries.h"
#include "backends/cuda/resampler.h"
#include "base/fail.h"

namespace pliant::cuda {
namespace {

// Some steps need no library, so a missing one is a finding and not a failure.
std::string version_or_problem(std::string (*version)()) {
  try {
    return version();
  } catch (const Error& error) {
    return error.what();
  }
}

class CudaBackend final : public Backend {
 public:
  explicit CudaBackend(int index)
      : device_(Device::open(index)), switches_(Switches::from_environment()), nvrtc_(nvrtc_version()) {}

  std::string name() const override { return fmt::format("cuda:{}", device_.index()); }

  std::vector<DeviceFact> facts() const override {
    const Target& target = device_.target();
    const std::string cache = DiskCache::of_user().folder();
    return {{"GPU", fmt::format("{}, SM{}, {} multiprocessors", device_.name(), target.sm, target.multiprocessors)},
            {"memory", fmt::format("{} MiB, {} free", device_.total_bytes() >> 20, device_.free_bytes() >> 20)},
            {"driver", fmt::format("CUDA {}.{}", driver().version / 1000, driver().version % 1000 / 10)},
            {"NVRTC", nvrtc_},
            {"cuBLASLt", version_or_problem(cublas_version)},
            {"cuDNN", version_or_problem(cudnn_version)},
            {"kernel cache", cache.empty() ? "none: set XDG_CACHE_HOME" : cache}};
  }

  Location location() const override { return {Location::kCuda, device_.index()}; }
  std::shared_ptr<void> allocate(size_t bytes) override { return device_.allocate(bytes, "a tensor"); }
  std::shared_ptr<void> allocate_for_upload(size_t bytes) override {
    const std::shared_ptr<void> pinned = device_.pin_host_memory(bytes);
    return pinned ? pinned : Backend::allocate_for_upload(bytes);
  }
  void copy(void* to, const void* from, size_t bytes) override { device_.copy(to, from, bytes); }

  std::unique_ptr<Executable> compile(Plan plan) override {
    return std::make_unique<CudaExecutable>(device_, switches_, std::move(plan));
  }

  std::unique_ptr<Executor> make_executor(void* stream) override {
    return make_cuda_executor(device_, switches_, static_cast<CUstream>(stream));
  }

  std::unique_ptr<Resampler> make_resampler(const PixelFormat& format) override {
    return make_cuda_resampler(device_, format);
  }

 private:
  Device& device_;
  Switches switches_;
  std::string nvrtc_;
};

}  // namespace
}  // namespace pliant::cuda

pliant::Backend* pliant_open_backend(const pliant::BackendOptions& options) {
  return new pliant::cuda::CudaBackend(options.device_index);
}
