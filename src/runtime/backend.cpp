#include "runtime/backend.h"

#include <chrono>
#include <cstring>

#include "base/memory.h"

namespace pliant {

void Executor::upload(void* device, const void* host, size_t bytes) {
  if (bytes > 0) std::memcpy(device, host, bytes);
}

double Executor::time(const std::function<void()>& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  synchronize();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
}

std::shared_ptr<void> Backend::allocate(size_t bytes) { return allocate_host(bytes); }

void Backend::copy(void* to, const void* from, size_t bytes) {
  if (bytes > 0) std::memcpy(to, from, bytes);
}

std::unique_ptr<Resampler> Backend::make_resampler(const PixelFormat& format) {
  return std::make_unique<Resampler>(format);
}

}  // namespace pliant
