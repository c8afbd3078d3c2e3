#pragma once

#include <cstdint>

#include "backends/cpu/simd/gemm.h"

namespace pliant::cpu {

/// What kernels are cut to fit.
struct Machine {
  int threads = 1;
  VectorTarget vectors;
  /// One core's second-level cache, in float32 elements.
  int64_t cache_floats = 0;
};

/// `threads` of 0 takes as many as the process may use. PLIANT_CPU_VECTORS=avx2 or scalar sets the widest vectors.
Machine survey_machine(int threads);

}  // namespace pliant::cpu
