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

// A running softmax. Weights are taken against a reference for each query, which is the maximum of some earlier tile.
// `rows` holds the terms of the tile's grid rows, and `scale` includes log2(e).
class OnlineSoftmax {
 public:
  // Raises the reference to this tile's maximum, and gives the factors for all that was summed so far.
  template <bool kFirst>
  __device__ __forceinline__ void raise(const float (&scores)[kScores], const float (&rows)[kTileRows][2], float scale,
                                        float (&factors)[2]) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      float maximum;
#pragma unroll
      for (int row = 0; row < kTileRows; ++row) {
        const float* values = scores + row * kRowScores + 2 * half;
        float even = values[0], odd = values[1];
#pragma unroll
        for (int i = 4; i < kRowScores; i += 4) even = fmaxf(even, values[i]), odd = fmaxf(odd, values[i + 1]);
        const float in_row = kRelative ? fmaxf(even, odd) + rows[row][half] : fmaxf(even, odd);
        maximum = row == 0 ? in_row : fmaxf(maximum, in_row);
      }
      maximum = row_maximum(maximum) * scale;
      if constexpr (!kFirst) {
        maximum = fmaxf(maximum, reference_[half]);
        factors[half] = quick_exp2(reference_[half] - maximum);
        sums_[half] *= factors[half];
      }
      reference_[half] = maximum;
    }
  }

  // Puts weights in the place of the scores.
  __device__ __forceinline__ void weigh(float (&scores)[kScores], const float (&rows)[kTileRows][2], float scale) {
#pragma unroll
    for (int i = 0; i < kScores; ++i) {
      const int half = half_of(i);
      const float offset = kRelative ? fmaf(rows[i / kRowScores][half], scale, -reference_[half]) : -reference_[half];
      scores[i] = quick_exp2(fmaf(scores[i], scale, offset));
      tile_sums_[half] = i < 4 && i % 2 == 0 ? scores[i] : tile_sums_[half] + scores[i];
    }
  }

  // Whether some weight of the warp may be too large for fp16.
  __device__ __forceinline__ bool overflowed() const {
    return __any_sync(kAllLanes, fmaxf(tile_sums_[0], tile_sums_[1]) > 65000.0f);
  }

  __device__ __forceinline__ void accept_tile() { sums_[0] += tile_sums_[0], sums_[1] += tile_sums_[1]; }

  __device__ __forceinline__ float total(int half) const { return row_sum(sums_[half]); }

 private:
  float reference_[2];
  float tile_sums_[2];
  float sums_[2] = {};
};

}  // namespace attention
