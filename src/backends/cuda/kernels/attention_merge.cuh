// Joins the partial results of attention over split keys, always in the same order.
// Eight lanes share four columns of one query's output, and each reads every eighth split.
#pragma once

#include "attention_common.cuh"

extern "C" __global__ void __launch_bounds__(attention::kMergeThreads)
    attention_merge(const attention::Arguments args) {
  using namespace attention;
  constexpr int kLanes = kMergeLanes, kEach = kMaxSplits / kLanes, kQuads = ceil_div(Config::kValueSize, 4);
  const unsigned unit = (blockIdx.x * blockDim.x + threadIdx.x) / kLanes;
  const unsigned rows = args.batches * args.queries.value;
  const unsigned row = min(unit / kQuads, rows - 1);
  const int lane = threadIdx.x % kLanes, column = unit % kQuads * 4;
  join_dependent_launch();

  float4 outputs[kEach];
  float2 weights[kEach];  // each split's maximum and sum
  float maximum = kLowest;
#pragma unroll
  for (int i = 0; i < kEach; ++i) {
    const int split = i * kLanes + lane;
    const float* partial = args.partials + (static_cast<long long>(row) * args.splits.value + split) * kPartialFloats;
    const bool exists = split < args.splits.value;
    outputs[i] = exists ? *reinterpret_cast<const float4*>(partial + column) : float4{};
    weights[i] = exists ? *reinterpret_cast<const float2*>(partial + kPartialFloats - 4) : float2{kLowest, 0.0f};
    maximum = fmaxf(maximum, weights[i].x);
  }
#pragma unroll
  for (int step = 1; step < kLanes; step *= 2) maximum = fmaxf(maximum, __shfl_xor_sync(kAllLanes, maximum, step));

  float totals[5] = {};
#pragma unroll
  for (int i = 0; i < kEach; ++i) {
    const float factor = exp_of_difference(weights[i].x, maximum);
    const float terms[5] = {outputs[i].x, outputs[i].y, outputs[i].z, outputs[i].w, weights[i].y};
#pragma unroll
    for (int j = 0; j < 5; ++j) totals[j] = fmaf(terms[j], factor, totals[j]);
  }
#pragma unroll
  for (int step = 1; step < kLanes; step *= 2) {
#pragma unroll
    for (int j = 0; j < 5; ++j) totals[j] += __shfl_xor_sync(kAllLanes, totals[j], step);
  }

  if (unit / kQuads >= rows || lane >= 4 || column + lane >= Config::kValueSize) return;
  unsigned batch = row;
  const long long query = take_digit(batch, args.queries);
  const float total = lane == 0 ? totals[0] : lane == 1 ? totals[1] : lane == 2 ? totals[2] : totals[3];
  Config::Output* out = BatchItem(args, batch).matrix<Config::Output>(args.out);
  store_as(out + query * args.out.row_stride + column + lane, total / totals[4]);
}
