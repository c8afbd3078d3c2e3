// Running totals along rows. A long row is cut into parts: one launch totals each, and a second starts each from the
// totals before it. The source that includes this defines Number, Total, kNothing and combine().
#pragma once

#include "scalar.cuh"

using namespace generated;

// Returns the total up to and including this thread's value, and the whole block's in `all`.
PLIANT_INLINE Total scan_in_block(Total value, Total& all) {
  __shared__ Total warps[32];
  const auto scan_in_warp = [lane = threadIdx.x % 32](Total total) {
#pragma unroll
    for (int gap = 1; gap < 32; gap *= 2) {
      const Total before = __shfl_up_sync(~0u, total, gap);
      if (lane >= gap) total = combine(before, total);
    }
    return total;
  };
  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  value = scan_in_warp(value);
  if (lane == 31) warps[warp] = value;
  __syncthreads();
  const Total of_warps = scan_in_warp(lane < blockDim.x / 32 ? warps[lane] : kNothing);
  __syncthreads();
  all = __shfl_sync(~0u, of_warps, 31);
  const Total before = __shfl_sync(~0u, of_warps, max(warp - 1, 0));
  return warp == 0 ? value : combine(before, value);
}

// With no `out` it writes `totals`, and otherwise reads them. A row has no more parts than a block has threads.
extern "C" __global__ void __launch_bounds__(1024)
    pliant_scan(const Number* in, Number* out, Total* totals, Int64 length, Int64 part_length, int parts) {
  const int part = blockIdx.x % parts;
  const Int64 row = Int64(blockIdx.x / parts) * length, end = row + min(length, (part + 1) * part_length);
  let_next_kernel_start();
  wait_for_previous_kernel();

  Total carried = kNothing;
  if (out != nullptr && part > 0)
    scan_in_block(threadIdx.x < part ? totals[blockIdx.x - part + threadIdx.x] : kNothing, carried);
  for (Int64 start = row + part * part_length; start < end; start += blockDim.x) {
    const Int64 i = start + threadIdx.x;
    Total all;
    const Total own = scan_in_block(i < end ? Total(in[i]) : kNothing, all);
    if (out != nullptr && i < end) out[i] = Number(combine(carried, own));
    carried = combine(carried, all);
  }
  if (out == nullptr && threadIdx.x == 0) totals[blockIdx.x] = carried;
}
