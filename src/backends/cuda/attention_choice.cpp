#include "backends/cuda/attention_choice.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "backends/cuda/narrow_types.h"
#include "base/fail.h"
#include "base/rounding.h"

namespace pliant::cuda {
namespace {

/// One fragment of mma.sync.
constexpr int64_t kFew = 16;

/// The sizes that the choice goes by. A length that varies counts only as few or many.
struct Workload {
  int64_t batches;
  int64_t queries;
  int64_t keys;
  int widest_head;

  explicit Workload(const AttentionProblem& problem)
      : batches(problem.batches() / problem.varying_batches),
        queries(typical(problem.queries, problem.queries_vary)),
        keys(typical(problem.keys, problem.keys_vary)),
        widest_head(std::max(problem.head_size, problem.value_size)) {}

  static int64_t typical(int64_t length, bool varies) {
    if (!varies) return length;
    return length <= kFew ? kFew : 512;
  }
};

AttentionVariant plain_variant(const AttentionProblem& problem) {
  AttentionVariant variant;
  variant.query_type = problem.q.type;
  variant.key_type = problem.k.type;
  variant.value_type = problem.v.type;
  variant.output_type = problem.out.type;
  if (problem.bias) variant.bias_type = problem.bias->type;
  variant.head_size = problem.head_size;
  variant.value_size = problem.value_size;
  variant.grid_height = problem.grid_height;
  variant.grid_width = problem.grid_width;
  variant.may_split_keys = !problem.relative();
  return variant;
}

bool suits_tensor_cores(const AttentionProblem& problem, const AttentionTarget& target) {
  const bool halves =
      std::ranges::all_of(std::array{problem.q.type, problem.k.type, problem.v.type, problem.out.type},
                          [&](DType type) { return type == problem.q.type && multiplies(target.architecture, type); });
  // They find maxima before scaling, and their tables of positions are divided by the scale in fp16.
  const bool plain_scale = problem.relative() ? problem.scale >= 0x1p-6F && problem.scale <= 4 : problem.scale > 0;
  return halves && plain_scale && problem.keys > 0 && std::max(problem.head_size, problem.value_size) <= 128 &&
         !(problem.relative() && problem.bias);
}

/// The tile of at most `most` keys that wastes least, on padding and on the fixed cost of each tile. 0 if there is
/// none.
int best_tile_keys(AttentionVariant variant, int64_t keys, int most) {
  constexpr int kTileCostInKeys = 24;
  int best = 0;
  int64_t least_cost = std::numeric_limits<int64_t>::max();
  for (variant.tile_keys = 16; variant.tile_keys <= most; variant.tile_keys += 16) {
    if (variant.tile_keys % variant.row_keys() != 0) continue;
    const int64_t cost = variant.key_tiles(keys) * (variant.tile_keys + kTileCostInKeys);
    if (cost < least_cost) {
      least_cost = cost;
      best = variant.tile_keys;
    }
  }
  return best;
}

bool suits_copy_engine(const AttentionProblem& problem) {
  const auto addressable = [](const AttentionOperand& operand) {
    return operand.row_stride > 0 && operand.batch_strides[2] >= 0 && operand.batch_strides[3] >= 0;
  };
  return row_alignment(problem) == 16 && problem.batch[0] * problem.batch[1] == 1 && addressable(problem.q) &&
         addressable(problem.k) && addressable(problem.v);
}

/// Gives Hopper's ring as many slots as fit. Returns whether they are enough.
bool fit_ring(AttentionVariant& variant, const AttentionTarget& target) {
  variant.stages = 12;
  while (variant.stages > 4 && variant.shared_bytes() > target.shared_bytes) --variant.stages;
  return variant.shared_bytes() <= target.shared_bytes;
}

std::optional<AttentionVariant> with_one_tile(AttentionVariant variant, int64_t keys, const AttentionTarget& target) {
  variant.one_tile = true;
  variant.warps = 12;
  // Past 128 keys, a product is two equal instructions.
  for (const int tile_keys : {80, 96, 112, 128, 160, 192, 224}) {
    variant.tile_keys = tile_keys;
    if (tile_keys % variant.row_keys() == 0 && variant.key_tiles(keys) == 1 && fit_ring(variant, target))
      return variant;
  }
  return std::nullopt;
}

std::optional<AttentionVariant> hopper_variant(AttentionVariant variant, const AttentionProblem& problem,
                                               const AttentionTarget& target) {
  const Workload work(problem);
  // The pipeline takes a while to start, which only enough work repays.
  if (work.queries <= 64 || work.keys <= (work.widest_head <= 32 ? 1024 : 64)) return std::nullopt;
  if (problem.bias || std::max(problem.grid_height, problem.grid_width) > 64 || !suits_copy_engine(problem)) {
    return std::nullopt;
  }
  variant.kernel = AttentionKernel::kHopper;
  variant.may_split_keys = false;
  const int64_t query_tiles = work.batches * divide_up(work.queries, 64);
  if (work.widest_head <= 64 && work.queries > 128 && query_tiles > 2 * target.multiprocessors) {
    if (const auto whole = with_one_tile(variant, work.keys, target)) return whole;
  }
  const auto rounds = [&](int groups) {
    return divide_up(work.batches * divide_up(work.queries, 64 * groups), target.multiprocessors);
  };
  // A round of three groups takes about 4/3 as long as one of two, but leaves no registers for wide heads.
  const int groups = work.widest_head <= 64 && 4 * rounds(3) < 3 * rounds(2) ? 3 : 2;
  variant.warps = 4 * groups;
  variant.product_turns = work.widest_head > 80 || (groups == 3 && !problem.relative());
  variant.overlap = groups == 2 && (work.widest_head <= 80 || !problem.relative());
  variant.queries_in_registers = problem.relative() ? groups == 2 && work.widest_head <= 64 : work.widest_head <= 80;
  for (const int most_keys : {128, 64}) {
    variant.tile_keys = best_tile_keys(variant, work.keys, most_keys);
    if (variant.tile_keys > 0 && fit_ring(variant, target)) return variant;
  }
  return std::nullopt;
}

/// How many heads one block can load as a single matrix, up to 128 bytes of a row.
int heads_side_by_side(const AttentionProblem& problem) {
  const bool adjacent = problem.k.batch_strides[3] == problem.head_size && problem.head_size % 16 == 0 &&
                        problem.v.batch_strides[3] == problem.value_size && problem.value_size % 16 == 0;
  int heads = 1;
  while (adjacent && problem.batch[3] % (2 * heads) == 0 &&
         2 * heads * std::max(problem.head_size, problem.value_size) <= 64) {
    heads *= 2;
  }
  return heads;
}

/// From 4 to 8 warps, with the fewest left idle in the last block.
int warps_for(int64_t query_tiles) {
  int best = 4;
  for (int warps = 5; warps <= 8; ++warps) {
    if (round_up(query_tiles, warps) < round_up(query_tiles, best)) best = warps;
  }
  return best;
}

bool has_async_copies(const AttentionVariant& variant) { return variant.architecture >= 80 && variant.alignment >= 4; }

/// Completes a variant with tiles of about `most_keys`, if that fits in shared memory.
std::optional<AttentionVariant> fit_mma(AttentionVariant variant, int64_t keys, int most_keys, int registers,
                                        const AttentionTarget& target) {
  // An odd number of 8-key blocks in a grid row takes two rows to fill whole steps.
  const int least_keys = variant.relative() ? std::lcm(variant.row_keys(), 16) : 16;
  if (least_keys > 256) return std::nullopt;
  variant.tile_keys = best_tile_keys(variant, keys, std::max(most_keys, least_keys));
  variant.one_tile = variant.key_tiles(keys) == 1 && variant.tile_keys <= 64;
  variant.may_split_keys = !variant.relative() && !variant.one_tile;
  variant.min_blocks = std::clamp(65536 / (registers * variant.threads()), 1, 8);
  const bool tight = !has_async_copies(variant) && variant.shared_bytes() > target.shared_bytes;
  if (variant.one_tile || tight) variant.stages = 1;
  return variant.shared_bytes() <= target.shared_bytes ? std::optional(variant) : std::nullopt;
}

std::optional<AttentionVariant> mma_variant(AttentionVariant variant, const AttentionProblem& problem,
                                            const AttentionTarget& target) {
  const Workload work(problem);
  const bool async_copies = has_async_copies(variant);
  const bool narrow = work.widest_head <= 16 && !problem.bias;
  const int64_t query_tiles = divide_up(work.queries, 16);
  const bool fills_gpu = work.batches * query_tiles >= 12 * target.multiprocessors;
  const bool long_rows = work.keys >= 1024;
  variant.kernel = AttentionKernel::kMma;
  int most_keys = 64;
  int registers = async_copies && work.widest_head <= 64 && !problem.bias ? 168 : 255;
  if (work.queries <= kFew) {
    variant.block_heads = heads_side_by_side(problem);
    // Narrow or blocking copies need more threads than there is work for.
    variant.warps = async_copies && variant.alignment == 16 ? variant.block_heads : 4;
  } else if (work.keys <= kFew) {
    variant.warp_tiles = work.widest_head <= 32 && work.queries >= 128 && !problem.bias ? 2 : 1;
  } else if (narrow && fills_gpu && async_copies) {
    const auto busiest = [&](int warps) {
      return warps * divide_up(work.batches * divide_up(query_tiles, 2 * warps), target.multiprocessors);
    };
    // One large block loads each key once where three small ones would each load it, and is a tenth faster.
    const bool large = long_rows && 9 * busiest(12) <= 10 * busiest(4);
    most_keys = large ? 256 : 128;
    variant.warp_tiles = long_rows ? 2 : 1;
    variant.warps = large ? 12 : long_rows ? 4 : warps_for(query_tiles);
    registers = long_rows || variant.row_keys() > 16 ? 168 : 96;
  } else if (fills_gpu && variant.architecture >= 80 && !async_copies && work.widest_head <= 48 && !problem.bias) {
    // Two-byte loads are dear: share them among many warps, or keep few at a time so that two blocks fit.
    variant.warps = long_rows ? 12 : warps_for(query_tiles);
    most_keys = long_rows ? 64 : 32;
    registers = variant.row_keys() > 16 ? 168 : 128;
  } else if (fills_gpu) {
    // Without cp.async a tile waits in registers, which more threads share.
    variant.warps = async_copies ? warps_for(query_tiles) : 8;
  }
  if (const auto fitted = fit_mma(variant, work.keys, most_keys, registers, target)) return fitted;
  variant.warps = std::min(variant.warps, 4);
  for (most_keys = std::min(most_keys, 128); most_keys >= 16; most_keys /= 2) {
    if (const auto fitted = fit_mma(variant, work.keys, most_keys, registers, target)) return fitted;
  }
  return std::nullopt;
}

}  // namespace

AttentionVariant choose_attention_variant(const AttentionProblem& problem, const AttentionTarget& target) {
  const AttentionVariant plain = plain_variant(problem);
  if (suits_tensor_cores(problem, target)) {
    AttentionVariant base = plain;
    base.architecture = std::min(target.architecture, 80);
    base.alignment = row_alignment(problem);
    std::optional<AttentionVariant> variant;
    if (target.architecture == 90) variant = hopper_variant(base, problem, target);
    if (!variant) variant = mma_variant(base, problem, target);
    if (variant) return *variant;
  }
  if (plain.shared_bytes() > target.shared_bytes) {
    fail("attention over a grid of {}x{} positions needs {} bytes of shared memory, and this GPU has {}",
         problem.grid_height, problem.grid_width, plain.shared_bytes(), target.shared_bytes);
  }
  return plain;
}

}  // namespace pliant::cuda
