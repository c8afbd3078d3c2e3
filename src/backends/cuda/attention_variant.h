#pragma once

#include <cstdint>
#include <string>

#include "backends/cuda/attention_problem.h"

namespace pliant::cuda {

enum class AttentionKernel : uint8_t { kHopper, kMma, kPlain };

/// All that is fixed when an attention kernel is compiled: the `Config` of kernels/attention_*.cuh.
struct AttentionVariant {
  AttentionKernel kernel = AttentionKernel::kPlain;
  int architecture = 0;
  DType query_type = DType::kF16;
  DType key_type = DType::kF16;
  DType value_type = DType::kF16;
  DType output_type = DType::kF16;
  std::optional<DType> bias_type;
  int head_size = 0;
  int value_size = 0;
  int grid_height = 0;
  int grid_width = 0;
  int alignment = 0;

  /// With relative positions, whole grid rows padded to a multiple of 8.
  int tile_keys = 64;
  /// The warps that compute, and the tiles of 16 queries that each holds.
  int warps = 4;
  int warp_tiles = 1;
  /// mma.sync: the warps share out this many heads that lie side by side, so that loads take whole cache lines.
  int block_heads = 1;
  /// Tiles in shared memory. Hopper counts keys and values apart.
  int stages = 2;
  /// Blocks that the registers must leave room for on one multiprocessor.
  int min_blocks = 1;
  /// Whether a launch may deal the keys out to several blocks.
  bool may_split_keys = false;
  /// Hopper: a group's softmax runs beside its own last product.
  bool overlap = false;
  /// Hopper: the queries are multiplied from registers, not from shared memory.
  bool queries_in_registers = false;
  /// Hopper: the groups take turns to start their products, rather than to exponentiate.
  bool product_turns = false;
  /// One tile holds all keys. On Hopper it stays for all queries of its batch item.
  bool one_tile = false;

  bool operator==(const AttentionVariant&) const = default;

  bool relative() const { return grid_height > 0; }
  int block_queries() const;
  int threads() const;
  int shared_bytes() const;
  /// Places for keys in a tile's row, and such rows in a tile.
  int row_keys() const;
  int tile_rows() const { return tile_keys / row_keys(); }
  int64_t key_tiles(int64_t keys) const;

  const char* entry() const;
  std::string source() const;
  /// The kernel "attention_merge", which follows if the keys are split.
  std::string merge_source() const;
};

/// The tables of relative positions, [2 * height - 1, D] and [2 * width - 1, D], as the variant's kernel reads them.
Tensor pack_position_tables(const AttentionVariant& variant, float scale, const Tensor& rows, const Tensor& columns);

}  // namespace pliant::cuda
