#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "base/rounding.h"

// Packs constant weights as the Hopper kernels read them. No layout depends on the input's size or on the tile.
namespace pliant::cuda {

/// Dense fp16 or bf16 bits.
struct Filter {
  const uint16_t* data = nullptr;
  int64_t columns = 0, height = 1, width = 1, channels = 0;
};

/// A tile may reach this far past the last column, and reads what follows. Those sums are dropped.
constexpr int64_t kSlackColumns = 256;
/// So this much memory must be readable after packed weights. It may hold anything.
constexpr size_t kSlackBytes = kSlackColumns * 64 * sizeof(uint16_t);

inline int64_t packed_columns(int64_t columns) { return round_up(columns, 32); }

/// For kernels/gemm_hopper.cuh: a step is one tap of one chunk of channels.
std::vector<uint16_t> pack_gemm_weights(const Filter& filter);

/// For kernels/conv_stem.cuh: a step is four products, each over four neighbouring taps of four channels.
std::vector<uint16_t> pack_stem_weights(const Filter& filter);

}  // namespace pliant::cuda
