// Combines values across threads, always in the same order.
#pragma once

#include "scalar.cuh"

namespace generated {

// A block holds kTeams teams of kSize threads, both powers of two. A team's threads are neighbours, or else, if
// interleaved, neighbouring threads belong to neighbouring teams.
template <int kTeamSize, int kTeamCount, bool kInterleaved>
struct Teams {
  static constexpr int kSize = kTeamSize, kTeams = kTeamCount;
  static constexpr int kStride = kInterleaved ? kTeams : 1;
  static constexpr int kInWarp = kStride >= 32 ? 1 : kSize * kStride > 32 ? 32 / kStride : kSize;

  static PLIANT_INLINE int team() { return kInterleaved ? threadIdx.x % kTeams : threadIdx.x / kSize; }
  static PLIANT_INLINE int member() { return kInterleaved ? threadIdx.x / kTeams : threadIdx.x % kSize; }

  // Leaves the team's totals in each of its threads. The whole block must call it.
  template <typename T, int kCount, typename Combine>
  static PLIANT_INLINE void reduce(T (&values)[kCount], Combine combine) {
#pragma unroll
    for (int distance = kStride; distance < kStride * kInWarp; distance *= 2) {
#pragma unroll
      for (T& value : values) value = combine(value, T(__shfl_xor_sync(0xffffffff, +value, distance)));
    }
    if constexpr (kSize > kInWarp) {
      constexpr int kParts = kSize / kInWarp;
      __shared__ T parts[kCount][kParts][kTeams];
      if (member() % kInWarp == 0) {
#pragma unroll
        for (int i = 0; i < kCount; ++i) parts[i][member() / kInWarp][team()] = values[i];
      }
      __syncthreads();
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        values[i] = parts[i][0][team()];
#pragma unroll
        for (int part = 1; part < kParts; ++part) values[i] = combine(values[i], parts[i][part][team()]);
      }
      __syncthreads();
    }
  }
};

}  // namespace generated
