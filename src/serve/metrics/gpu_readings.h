#pragma once

#include <optional>
#include <string>
#include <vector>

namespace pliant::serve {

/// A GPU may lack any one sensor.
struct GpuReading {
  std::string uuid;
  std::optional<double> utilization;
  std::optional<double> watts;
  std::optional<double> used_bytes;
  std::optional<double> total_bytes;
};

/// From NVML, which comes with NVIDIA's driver. Empty without it.
std::vector<GpuReading> read_gpus();

}  // namespace pliant::serve
