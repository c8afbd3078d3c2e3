#include "backends/cuda/attention_launch.h"

#include <algorithm>
#include <bit>

#include "base/rounding.h"

namespace pliant::cuda {
namespace {

attention::Divisor divisor(int64_t number) {
  const auto value = static_cast<uint32_t>(number);
  const auto shift = static_cast<uint32_t>(std::bit_width(value - 1));
  return {value, static_cast<uint32_t>((((uint64_t{1} << shift) - value) << 32) / value + 1), shift};
}

attention::View view(const AttentionOperand& operand) {
  attention::View result{};
  std::ranges::copy(operand.batch_strides, result.batch_strides);
  result.row_stride = static_cast<int>(operand.row_stride);
  result.column_stride = static_cast<int>(operand.column_stride);
  return result;
}

/// Rows come as `height` lines of `width`, and a box takes `box_height` x `box_width` of them.
AttentionTensorMap tensor_map(const AttentionProblem& problem, const AttentionOperand& operand, int columns,
                              int64_t width, int64_t height, int box_width, int box_height) {
  const std::array<int64_t, 4> sizes{width, height, problem.batch[3], problem.batch[2]};
  const std::array<int64_t, 4> strides{operand.row_stride, operand.row_stride * width, operand.batch_strides[3],
                                       operand.batch_strides[2]};
  AttentionTensorMap map;
  map.sizes[0] = columns;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    map.sizes[axis + 1] = strides[axis] == 0 ? 1 : sizes[axis];
    map.stride_bytes[axis] = strides[axis] == 0 ? 16 : 2 * strides[axis];
  }
  map.box = {64, static_cast<uint32_t>(box_width), static_cast<uint32_t>(box_height), 1, 1};
  return map;
}

void plan_hopper(const AttentionProblem& problem, const AttentionVariant& variant, const AttentionTarget& target,
                 AttentionLaunch& launch) {
  const int groups = variant.warps / 4;
  const int64_t tiles = divide_up(problem.queries, 64);
  // Keys that stay in shared memory let a block stop at any tile of queries, which evens out the blocks' shares.
  const bool resident = variant.one_tile && tiles >= groups;
  const int64_t tiles_per_run = resident ? tiles : groups;
  const int64_t runs_per_batch = divide_up(tiles, tiles_per_run);
  const int tiles_per_share = resident ? 1 : groups;
  const int64_t shares = problem.batches() * runs_per_batch * tiles_per_run / tiles_per_share;
  const int64_t blocks = std::min<int64_t>(shares, target.multiprocessors);
  launch.grid[0] = static_cast<unsigned>(blocks);
  launch.schedule = {divisor(tiles_per_run), divisor(runs_per_batch), tiles_per_share,
                     static_cast<int>(shares / blocks), static_cast<int>(shares % blocks)};

  const int64_t width = problem.relative() ? problem.grid_width : problem.keys;
  const auto key_map = [&](const AttentionOperand& operand, int columns) {
    return tensor_map(problem, operand, columns, width, problem.keys / width, variant.row_keys(), variant.tile_rows());
  };
  launch.maps = {tensor_map(problem, problem.q, problem.head_size, problem.queries, 1, 64, 1),
                 key_map(problem.k, problem.head_size), key_map(problem.v, problem.value_size)};
}

/// Splits that give each multiprocessor enough warps. With few queries the memory system sets the pace, and wants more.
int64_t wanted_splits(int64_t queries, int key_tiles, int64_t warps, const AttentionTarget& target) {
  constexpr int kTilesWorthAMerge = 6;
  if (key_tiles < kTilesWorthAMerge) return 1;
  const int64_t warps_wanted = queries <= 16 ? 32 : 6;
  return std::clamp<int64_t>(warps_wanted * target.multiprocessors / warps, 1, attention::kMaxSplits);
}

void plan_blocks(const AttentionProblem& problem, const AttentionVariant& variant, const AttentionTarget& target,
                 AttentionLaunch& launch) {
  attention::Arguments& arguments = launch.arguments;
  const int64_t query_blocks = divide_up(problem.queries, variant.block_queries());
  const int64_t blocks = problem.batches() / variant.block_heads * query_blocks;
  const int64_t wanted =
      variant.may_split_keys ? wanted_splits(problem.queries, arguments.key_tiles, blocks * variant.warps, target) : 1;
  arguments.key_tiles_per_split = divide_up(arguments.key_tiles, wanted);
  const int splits = wanted == 1 ? 1 : divide_up(arguments.key_tiles, arguments.key_tiles_per_split);
  arguments.head_blocks = divisor(problem.batch[3] / variant.block_heads);
  arguments.query_blocks = divisor(query_blocks);
  arguments.splits = divisor(splits);
  launch.grid[0] = static_cast<unsigned>(blocks * splits);
  if (variant.kernel == AttentionKernel::kPlain) launch.grid[1] = divide_up(problem.value_size, 64);
  if (splits == 1) return;
  const int64_t rows = problem.batches() * problem.queries;
  launch.partial_bytes = rows * splits * (round_up(problem.value_size, 4) + 4) * sizeof(float);
  launch.merge_blocks = static_cast<unsigned>(
      divide_up(rows * divide_up(problem.value_size, 4), attention::kMergeThreads / attention::kMergeLanes));
}

}  // namespace

AttentionLaunch plan_attention_launch(const AttentionProblem& problem, const AttentionVariant& variant,
                                      const AttentionTarget& target) {
  AttentionLaunch launch;
  attention::Arguments& arguments = launch.arguments;
  arguments.q = view(problem.q);
  arguments.k = view(problem.k);
  arguments.v = view(problem.v);
  arguments.out = view(problem.out);
  if (problem.bias) arguments.bias = view(*problem.bias);
  std::ranges::transform(problem.batch, arguments.batch, divisor);
  arguments.queries = divisor(problem.queries);
  arguments.batches = static_cast<int>(problem.batches());
  arguments.keys = static_cast<int>(problem.keys);
  arguments.key_tiles = static_cast<int>(variant.key_tiles(problem.keys));
  arguments.scale = problem.scale;
  if (variant.kernel == AttentionKernel::kHopper) {
    plan_hopper(problem, variant, target, launch);
  } else {
    plan_blocks(problem, variant, target, launch);
  }
  return launch;
}

}  // namespace pliant::cuda
