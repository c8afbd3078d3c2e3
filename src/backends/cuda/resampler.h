#pragma once

#include <array>
#include <memory>

#include "backends/cuda/device/device.h"
#include "runtime/resampler.h"

namespace pliant::cuda {

/// The two kernels that serve every picture, without their grids and arguments.
std::array<KernelLaunch, 2> resample_kernels();

std::unique_ptr<Resampler> make_cuda_resampler(Device& device, const PixelFormat& format);

}  // namespace pliant::cuda
