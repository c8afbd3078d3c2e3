#include "serve/metrics/gpu_readings.h"

#include <dlfcn.h>

#include <array>
#include <cstdint>

namespace pliant::serve {
namespace {

// nvml.h comes only with the whole toolkit, so the few types that are needed are declared here.
struct Utilization {
  unsigned gpu;
  unsigned memory;
};

struct Memory {
  uint64_t total;
  uint64_t free;
  uint64_t used;
};

/// Whether NVML has the function and it succeeds.
template <typename... Arguments>
bool call(const char* name, Arguments... arguments) {
  static void* const library = dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_LOCAL);
  void* function = library != nullptr ? dlsym(library, name) : nullptr;
  return function != nullptr && reinterpret_cast<int (*)(Arguments...)>(function)(arguments...) == 0;
}

}  // namespace

std::vector<GpuReading> read_gpus() {
  static const bool has_started = call("nvmlInit_v2");
  unsigned count = 0;
  if (!has_started || !call("nvmlDeviceGetCount_v2", &count)) return {};
  std::vector<GpuReading> gpus;
  for (unsigned index = 0; index < count; ++index) {
    void* device = nullptr;
    std::array<char, 96> uuid{};
    if (!call("nvmlDeviceGetHandleByIndex_v2", index, &device) ||
        !call("nvmlDeviceGetUUID", device, uuid.data(), static_cast<unsigned>(uuid.size()))) {
      continue;
    }
    GpuReading& gpu = gpus.emplace_back(GpuReading{uuid.data()});
    if (Utilization rates{}; call("nvmlDeviceGetUtilizationRates", device, &rates)) gpu.utilization = rates.gpu / 100.0;
    if (unsigned milliwatts = 0; call("nvmlDeviceGetPowerUsage", device, &milliwatts)) gpu.watts = milliwatts / 1000.0;
    if (Memory memory{}; call("nvmlDeviceGetMemoryInfo", device, &memory)) {
      gpu.used_bytes = static_cast<double>(memory.used);
      gpu.total_bytes = static_cast<double>(memory.total);
    }
  }
  return gpus;
}

}  // namespace pliant::serve
