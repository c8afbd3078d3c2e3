// The arguments of the attention kernels. Plain C++, so that the host includes the same definitions.
#pragma once

namespace attention {

constexpr int kBatchAxes = 4;
constexpr int kMaxSplits = 64;
constexpr int kMergeThreads = 128;
constexpr int kMergeLanes = 8;  // for each four columns of an output

// Division of a number under 2^31 by `value`, as a multiplication and a shift.
// Unlike common::Divisor, it needs only the high half of the product.
struct Divisor {
  unsigned value;
  unsigned multiplier;
  unsigned shift;
};

// A batch of matrices. Strides count elements; only the bias uses `column_stride`.
struct View {
  void* data;
  long long batch_strides[kBatchAxes];
  int row_stride;
  int column_stride;
};

struct Arguments {
  View q, k, v, bias, out;
  const void* tables;  // relative positions, in the kernel's own layout
  float* partials;  // [batch][query][split]: the unnormalised output padded to 4, then its maximum, its sum, 2 unused
  Divisor batch[kBatchAxes];
  Divisor head_blocks;
  Divisor query_blocks;
  Divisor splits;
  Divisor queries;
  int batches;
  int keys;
  int key_tiles;
  int key_tiles_per_split;
  float scale;
};

// How the Hopper kernel deals out its tiles of 64 queries. A run is a group of neighbouring tiles of one batch item
// which share one pass of the keys and values through shared memory.
struct Schedule {
  Divisor tiles_per_run;
  Divisor runs_per_batch;
  // Block b takes `shares_per_block` shares of `tiles_per_share` tiles, and one more if b < `longer_blocks`.
  int tiles_per_share;
  int shares_per_block;
  int longer_blocks;
};

}  // namespace attention
