#pragma once

#include <string>

#include "backends/cuda/device/disk_cache.h"

namespace pliant::cuda {

/// "13.0". Throws an Error if NVRTC is missing.
std::string nvrtc_version();

/// Compiles C++17 for a GPU, with no need of one: to a cubin, or to PTX for a GPU newer than NVRTC. The source may
/// include the files in kernels/, and nothing else. It may be called from several threads.
std::string compile_kernel(const std::string& name, const std::string& source, int sm,
                           const DiskCache& cache = DiskCache::of_user());

}  // namespace pliant::cuda
