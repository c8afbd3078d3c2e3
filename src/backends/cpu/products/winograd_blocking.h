#pragma once

#include <limits>

#include "backends/cpu/machine.h"
#include "backends/cpu/simd/conv_shape.h"
#include "backends/cpu/threads.h"

namespace pliant::cpu {

/// How a Winograd convolution is cut into tasks. Each takes a block of patches through a block of output channels.
struct WinogradBlocking {
  Partition patches;
  Partition outputs;
  /// Whether all kernels are transformed first, for every task to read, or each task transforms those that it needs.
  bool shares_kernels = false;
  /// In multiplications, for each thread.
  double cost = std::numeric_limits<double>::infinity();

  /// Likewise for the patches.
  bool shares_patches() const { return outputs.parts > 1; }
};

WinogradBlocking choose_winograd_blocking(const ConvShape& shape, const Machine& machine);

}  // namespace pliant::cpu
