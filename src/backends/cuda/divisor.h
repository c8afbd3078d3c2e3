#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

#include "backends/cuda/kernels/divisor.cuh"

namespace pliant::cuda {

/// For a value from 1 to 2^31 - 1.
inline common::Divisor divisor_of(int64_t value) {
  const auto divisor = static_cast<uint64_t>(std::max<int64_t>(value, 1));
  const int shift = 31 + static_cast<int>(std::bit_width(divisor - 1));
  const uint64_t multiplier = ((uint64_t{1} << shift) + divisor - 1) / divisor;
  return {static_cast<int32_t>(divisor), static_cast<uint32_t>(multiplier), shift};
}

}  // namespace pliant::cuda
