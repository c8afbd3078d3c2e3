// Greedy suppression of any number of boxes, a panel of candidates at a time. First every pair in the panel is
// compared, and each candidate with the boxes that earlier panels kept. Then one block settles the row's panel.
#pragma once

#include "routine_arguments.cuh"
#include "scalar.cuh"

using namespace generated;
using routines::kSuppressionChunk;
using routines::SuppressionSizes;

constexpr int kWarps = kSuppressionChunk / 32;

struct alignas(8) Box {
  float left, top, right, bottom, area, label;
};

// One row's share of the operands, the results and the workspace.
struct Row {
  const Box* boxes;
  const Int64* order;
  Int64 count;
  float threshold;
  Int64 limit;
  Int64* kept;
  // Bit b of overlaps[w * panel + j]: whether candidate 32 w + b would suppress candidate j, which comes after it.
  unsigned* overlaps;
  // Whether a box from an earlier panel suppresses a candidate.
  unsigned* beaten;
};

#define SUPPRESSION_PARAMETERS                                                                                        \
  const Box *boxes, const Int64 *order, const Int64 *counts, const float *threshold, const Int64 *limit, Int64 *kept, \
      Int64 *kept_counts, unsigned *workspace, const SuppressionSizes sizes, Int64 start

PLIANT_INLINE Row open_row(Int64 row, const Box* boxes, const Int64* order, const Int64* counts, const float* threshold,
                           const Int64* limit, Int64* kept, unsigned* workspace, const SuppressionSizes& sizes) {
  let_next_kernel_start();
  wait_for_previous_kernel();
  unsigned* own = workspace + row * (sizes.panel / 32 + 1) * sizes.panel;
  return {boxes + row / sizes.rows_in_a_set * sizes.boxes,
          order + row * sizes.candidates,
          min(counts[row], sizes.candidates),
          *threshold,
          min(*limit, sizes.most_kept),
          kept + row * sizes.most_kept,
          own + sizes.panel,
          own};
}

// No multiplication is fused with an addition, so a pair at the threshold is judged as on the host.
PLIANT_INLINE bool suppresses(const Box& a, const Box& b, float margin, float threshold) {
  if (a.label != b.label) return false;
  if (threshold < 0) return true;
  const float width = fminf(a.right, b.right) - fmaxf(a.left, b.left);
  const float height = fminf(a.bottom, b.bottom) - fmaxf(a.top, b.top);
  if (!(width >= 0 && height >= 0)) return false;
  const float shared = __fmul_rn(width + margin, height + margin), either = a.area + b.area - shared;
  return either > 0 && shared / either > threshold;
}

// A warp compares 32 earlier boxes with 32 later ones at a time. This one is number `warp` of the row's `warps`.
PLIANT_INLINE void compare_panel(const Row& row, const SuppressionSizes& sizes, Int64 start, Int64 kept_count, int warp,
                                 int warps) {
  __shared__ Box staged[kWarps][32];
  Box* earlier = staged[threadIdx.x / 32];
  const int lane = threadIdx.x % 32, count = int(min(row.count - start, Int64(sizes.panel))), words = (count + 31) / 32;
  const Int64 tiles = (words + (kept_count + 31) / 32) * words;
  for (Int64 tile = warp; tile < tiles; tile += warps) {
    const int word = int(tile / words), later_word = int(tile - Int64(word) * words), later = later_word * 32 + lane;
    const bool is_kept = word >= words;
    if (!is_kept && word > later_word) continue;
    const Int64 first = 32 * Int64(is_kept ? word - words : word);
    const int present = int(min((is_kept ? kept_count : count) - first, 32ll));
    const Box box = row.boxes[row.order[start + min(later, count - 1)]];
    __syncwarp();
    if (lane < present) earlier[lane] = row.boxes[is_kept ? row.kept[first + lane] : row.order[start + first + lane]];
    __syncwarp();

    unsigned bits = 0;
#pragma unroll 4
    for (int k = 0; k < present; ++k) bits |= unsigned(suppresses(earlier[k], box, sizes.margin, row.threshold)) << k;
    if (!is_kept) row.overlaps[word * sizes.panel + later] = word == later_word ? bits & ((1u << lane) - 1) : bits;
    if (is_kept && bits != 0) row.beaten[later] = 1;
  }
}

// Returns the new count of kept boxes. Within a chunk, every candidate is judged again and again by the others' last
// verdicts. Those depend only on earlier candidates, so they settle at the greedy answer, and in few rounds.
PLIANT_INLINE Int64 settle_panel(const Row& row, const SuppressionSizes& sizes, Int64 start, Int64 kept_count) {
  __shared__ unsigned survivors[routines::kLargestPanel / 32];
  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32, count = int(min(row.count - start, Int64(sizes.panel)));
  for (int chunk = 0; chunk < count && kept_count < row.limit; chunk += kSuppressionChunk) {
    const int own = chunk + threadIdx.x, first_word = chunk / 32;
    const bool exists = own < count;
    unsigned rivals[kWarps];
#pragma unroll
    for (int k = 0; k < kWarps; ++k)
      rivals[k] = exists && k <= warp ? row.overlaps[(first_word + k) * sizes.panel + own] : 0;
    unsigned losses = !exists || (start > 0 && row.beaten[own] != 0);
    row.beaten[own] = 0;
    if (exists) {
#pragma unroll 16
      for (int word = 0; word < first_word; ++word) losses |= row.overlaps[word * sizes.panel + own] & survivors[word];
    }

    unsigned* verdicts = survivors + first_word;
    bool survives = losses == 0;
    for (bool changed = true; changed;) {
      const unsigned votes = __ballot_sync(~0u, survives);
      if (lane == 0) verdicts[warp] = votes;
      __syncthreads();
      unsigned lost = losses;
#pragma unroll
      for (int k = 0; k < kWarps; ++k) lost |= rivals[k] & verdicts[k];
      changed = __syncthreads_or(survives != (lost == 0));
      survives = lost == 0;
    }

    Int64 place = kept_count + __popc(verdicts[warp] & ((1u << lane) - 1));
#pragma unroll
    for (int k = 0; k < kWarps; ++k) {
      if (k < warp) place += __popc(verdicts[k]);
      kept_count += __popc(verdicts[k]);
    }
    if (survives && place < row.limit) row.kept[place] = row.order[start + own];
  }
  return min(kept_count, row.limit);
}

// For few rows, which cannot fill the GPU with one block each.
extern "C" __global__ void __launch_bounds__(kSuppressionChunk) pliant_compare_boxes(SUPPRESSION_PARAMETERS) {
  const Row row = open_row(blockIdx.y, boxes, order, counts, threshold, limit, kept, workspace, sizes);
  const Int64 kept_count = start == 0 ? 0 : kept_counts[blockIdx.y];
  if (start < row.count && kept_count < row.limit)
    compare_panel(row, sizes, start, kept_count, blockIdx.x * kWarps + threadIdx.x / 32, gridDim.x * kWarps);
}

// Settles the panel that has been compared or, `alone`, compares and settles them all.
extern "C" __global__ void __launch_bounds__(kSuppressionChunk) pliant_keep_boxes(SUPPRESSION_PARAMETERS, bool alone) {
  const Row row = open_row(blockIdx.x, boxes, order, counts, threshold, limit, kept, workspace, sizes);
  const Int64 end = alone ? sizes.candidates : start + sizes.panel;
  Int64 kept_count = start == 0 ? 0 : kept_counts[blockIdx.x];
  for (; start < min(end, row.count) && kept_count < row.limit; start += sizes.panel) {
    if (alone) compare_panel(row, sizes, start, kept_count, threadIdx.x / 32, kWarps);
    __syncthreads();
    kept_count = settle_panel(row, sizes, start, kept_count);
    __syncthreads();
  }
  if (end >= sizes.candidates) {
    for (Int64 i = kept_count + threadIdx.x; i < sizes.most_kept; i += blockDim.x) row.kept[i] = 0;
  }
  __syncthreads();
  if (threadIdx.x == 0) kept_counts[blockIdx.x] = kept_count;
}
