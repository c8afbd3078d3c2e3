// The matrix products of the Hopper attention kernel.
#pragma once

#include "attention_hopper_pipeline.cuh"

namespace attention {

// The descriptor of the operand `offset` bytes into a matrix. Only its low word takes any arithmetic.
__device__ __forceinline__ unsigned long long operand(unsigned matrix, int offset) {
  unsigned long long descriptor;
  const unsigned low = matrix / 16 + offset / 16, high = tile_descriptor<kPanelRowBytes>(0) >> 32;
  asm("mov.b64 %0, {%1, %2};" : "=l"(descriptor) : "r"(low), "r"(high));
  return descriptor;
}

// A group's queries as left operands. In registers they spare shared memory's bandwidth, and free their place early.
struct Queries {
  unsigned address;
  unsigned fragments[kHeadSteps][4];

  __device__ __forceinline__ void load(int step) {
    const unsigned row = threadIdx.x % 128 / 32 * 16 + threadIdx.x % 16;
    const unsigned piece = (step % 4 * 2 + threadIdx.x % 32 / 16) ^ row % 8;
    load_operands<false>(fragments[step], address + (step / 4 * 64 + row) * kPanelRowBytes + 16 * piece);
  }
};

// Starts products = queries x rows', where `rows` are keys or a table.
template <int kCount>
__device__ __forceinline__ void start_query_product(float (&products)[kCount], const Queries& queries, unsigned rows) {
  constexpr int kPart = kCount > 64 ? kCount / 2 : kCount;  // one instruction may not name more registers
  wgmma_fence();
#pragma unroll
  for (int first = 0; first < kCount; first += kPart) {
#pragma unroll
    for (int step = 0; step < kHeadSteps; ++step) {
      const int panel = step / 4, within = step % 4 * 32;
      auto& part = reinterpret_cast<float(&)[kPart]>(products[first]);
      const unsigned long long b = operand(rows, (panel * kCount + first) * 2 * kPanelRowBytes + within);
      if constexpr (Config::kQueriesInRegisters) {
        wgmma(part, queries.fragments[step], b, step > 0);
      } else {
        wgmma(part, operand(queries.address, panel * 64 * kPanelRowBytes + within), b, step > 0);
      }
    }
  }
  wgmma_commit();
}

// The same scores by mma.sync, which one warp can do without the rest of its group.
__device__ __forceinline__ void multiply_keys_alone(float (&scores)[kScores], Queries queries, unsigned keys) {
  const unsigned lane = threadIdx.x % 32, row = lane / 16 * 8 + lane % 8;
#pragma unroll
  for (float& score : scores) score = 0.0f;
#pragma unroll
  for (int step = 0; step < kHeadSteps; ++step) {
    if constexpr (!Config::kQueriesInRegisters) queries.load(step);
    const unsigned piece = (step % 4 * 2 + lane / 8 % 2) ^ lane % 8;
#pragma unroll
    for (int group = 0; group < kKeySteps; ++group) {
      unsigned b[4];
      load_operands<false>(b, keys + (step / 4 * kTileKeys + 16 * group + row) * kPanelRowBytes + 16 * piece);
      multiply_add(&scores[8 * group], queries.fragments[step], b[0], b[1]);
      multiply_add(&scores[8 * group + 4], queries.fragments[step], b[2], b[3]);
    }
  }
}

// Starts outputs += weights x values.
__device__ __forceinline__ void start_value_product(float (&outputs)[kOutputs], const unsigned (&weights)[kKeySteps][4],
                                                    unsigned values) {
  constexpr int kFirst = smaller(kOutputs, 32), kSecond = larger(kOutputs - kFirst, 8);
  wgmma_fence();
#pragma unroll
  for (int step = 0; step < kKeySteps; ++step) {
    const int offset = step * 16 * kPanelRowBytes;
    wgmma<1>(reinterpret_cast<float(&)[kFirst]>(outputs), weights[step], operand(values, offset), true);
    if constexpr (kOutputs > kFirst) {
      wgmma<1>(reinterpret_cast<float(&)[kSecond]>(outputs[kOutputs - kSecond]), weights[step],
               operand(values, kTileKeys * kPanelRowBytes + offset), true);
    }
  }
  wgmma_commit();
}

}  // namespace attention
