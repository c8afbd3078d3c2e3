// The source that includes this defines Number.
#pragma once

#include "scalar.cuh"

using namespace generated;

extern "C" __global__ void pliant_copy_bits(const Number* from, Int64 count, Number* to) {
  let_next_kernel_start();
  wait_for_previous_kernel();
  const Int64 i = Int64(blockIdx.x) * blockDim.x + threadIdx.x;
  if (i < count) to[i] = from[i];
}
