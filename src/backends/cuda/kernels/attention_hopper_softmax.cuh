// The softmax of the Hopper attention kernel, on a whole tile of scores in registers.
#pragma once

#include "attention_fragments.cuh"

namespace attention {

// Turns weights into the left operands of their product with the values.
__device__ __forceinline__ void pack_weights(const float (&weights)[kScores], unsigned (&packed)[kKeySteps][4]) {
#pragma unroll
  for (int i = 0; i < kScores / 2; ++i) packed[i / 4][i % 4] = pack_halves(weights[2 * i], weights[2 * i + 1]);
}

__device__ __forceinline__ void mask_keys_from(int count, float (&scores)[kScores]) {
  const int limit = count - fragment_column();
#pragma unroll
  for (int i = 0; i < kScores; ++i) scores[i] = column_of(i) < limit ? scores[i] : minus_infinity();
}

// Turns scores into base-2 exponents against a reference for each query, tile by tile.
// `rows` holds the terms of the tile's grid rows, and `scale` includes log2(e).
struct OnlineSoftmax {
  // Weights may reach 2^kHeadroom before the reference moves, so that it seldom does.
  static constexpr float kHeadroom = 10.0f;

  float reference[2];

  // For the first tile: its maximum becomes the reference.
  __device__ __forceinline__ void start(float (&scores)[kScores], const float (&rows)[kTileRows][2], float scale) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      float maximum;
#pragma unroll
      for (int row = 0; row < kTileRows; ++row) {
        float in_row = thread_maximum<kRowScores>(scores, row * kRowScores, half);
        if constexpr (kRelative) in_row += rows[row][half];
        maximum = row == 0 ? in_row : fmaxf(maximum, in_row);
      }
      reference[half] = row_maximum(maximum) * scale;
    }
    subtract_reference(scores, rows, scale);
  }

  // For a later tile. If it returns true, what was summed so far must be multiplied by `factors`.
  __device__ __forceinline__ bool advance(float (&scores)[kScores], const float (&rows)[kTileRows][2], float scale,
                                          float (&factors)[2]) {
    subtract_reference(scores, rows, scale);
    // Against a positive bound floats compare as integers, and Hopper has an integer maximum of three.
    int highest[2] = {0, 0};
#pragma unroll
    for (int i = 0; i < kScores; i += 2) {
      highest[half_of(i)] = max(max(highest[half_of(i)], __float_as_int(scores[i])), __float_as_int(scores[i + 1]));
    }
    if (__builtin_expect(!__any_sync(kAllLanes, max(highest[0], highest[1]) > __float_as_int(kHeadroom)), 1)) {
      return false;
    }
    float rise[2];
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      rise[half] = row_maximum(__int_as_float(highest[half]));
      reference[half] += rise[half];
      factors[half] = fast_exp2(-rise[half]);
    }
#pragma unroll
    for (int i = 0; i < kScores; ++i) scores[i] -= rise[half_of(i)];
    return true;
  }

 private:
  template <int kCount>
  static __device__ __forceinline__ float thread_maximum(const float (&scores)[kScores], int first, int half) {
    float even = scores[first + 2 * half], odd = scores[first + 2 * half + 1];
#pragma unroll
    for (int i = 4; i < kCount; i += 4) {
      even = fmaxf(even, scores[first + i + 2 * half]);
      odd = fmaxf(odd, scores[first + i + 2 * half + 1]);
    }
    return fmaxf(even, odd);
  }

  __device__ __forceinline__ void subtract_reference(float (&scores)[kScores], const float (&rows)[kTileRows][2],
                                                     float scale) const {
#pragma unroll
    for (int i = 0; i < kScores; ++i) {
      const int half = half_of(i);
      const float offset = kRelative ? fmaf(rows[i / kRowScores][half], scale, -reference[half]) : -reference[half];
      scores[i] = fmaf(scores[i], scale, offset);
    }
  }
};

}  // namespace attention
