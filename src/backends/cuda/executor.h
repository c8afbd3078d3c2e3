#pragma once

#include "backends/cuda/device/device.h"
#include "runtime/backend.h"

namespace pliant::cuda {

/// `stream` is the caller's, or null.
std::unique_ptr<Executor> make_cuda_executor(const Device& device, const Switches& switches, CUstream stream);

}  // namespace pliant::cuda
