#include "backends/cpu/products/winograd_blocking.h"

#include <algorithm>

#include "backends/cpu/simd/winograd.h"

namespace pliant::cpu {
namespace {

// Rough costs, in multiplications.
/// Transforming one point of one channel of a patch, in or out.
constexpr double kPointCost = 8;
/// Transforming one kernel, and fetching its points from a shared cache.
constexpr double kKernelCost = 260;
constexpr double kFetchCost = 100;

/// More than 4 MB of these come from the shared cache more slowly than a task can make them.
constexpr int64_t kMostSharedKernelPoints = 1 << 20;
/// 128 patches at a stride of 1.
constexpr int64_t kMostBlockPoints = 4608;

double cost_of(const WinogradBlocking& blocking, const ConvShape& shape, int threads) {
  const int side = patch_side(shape.x.stride);
  const auto points = static_cast<double>(blocking.patches.total * side * side);
  const auto kernels = static_cast<double>(shape.channels * shape.outputs);
  const auto blocks = static_cast<double>(blocking.patches.parts);
  const int64_t point_moves = shape.channels * (blocking.shares_patches() ? 2 : 1) + shape.outputs;
  const double total =
      points * (kernels + kPointCost * static_cast<double>(point_moves)) +
      kernels * (blocking.shares_kernels ? 2 * kKernelCost + blocks * kFetchCost : blocks * kKernelCost);
  const int64_t tasks = blocking.patches.parts * blocking.outputs.parts;
  return total / static_cast<double>(tasks) * static_cast<double>(divide_up(tasks, threads));
}

}  // namespace

WinogradBlocking choose_winograd_blocking(const ConvShape& shape, const Machine& machine) {
  const int64_t panel = machine.vectors.panel_width;
  const int64_t patches =
      shape.pictures * divide_up(shape.y.output, kOutputSide) * divide_up(shape.x.output, kOutputSide);
  const int64_t points = patch_side(shape.x.stride) * patch_side(shape.x.stride);
  const Partition all_outputs{shape.outputs, 1, panel};
  WinogradBlocking best;
  const auto consider = [&](WinogradBlocking blocking) {
    blocking.cost = cost_of(blocking, shape, machine.threads);
    if (blocking.cost < best.cost) best = blocking;
  };

  // Few patches at a time, whose points stay in a core's cache while the kernels' points stream past.
  const int64_t fitting = machine.cache_floats / 2 / (points * (shape.channels + panel));
  if (fitting >= kTileRows && shape.channels * shape.outputs * kKernelPoints <= kMostSharedKernelPoints) {
    Partition blocks = Partition::of(patches, std::min<int64_t>(fitting, 8 * kTileRows), kTileRows);
    blocks.parts = std::min(round_up(blocks.parts, machine.threads), blocks.units());
    consider({.patches = blocks, .outputs = all_outputs, .shares_kernels = true});
  }

  // Or many, over which a task's own transform of the kernels is spread.
  Partition blocks = Partition::of(patches, kMostBlockPoints / points);
  for (const int64_t end = std::min(blocks.parts + machine.threads, patches + 1); blocks.parts < end; ++blocks.parts) {
    consider({.patches = blocks, .outputs = all_outputs});
    // Shared patches take memory in step with the batch. With many blocks there are tasks enough without.
    if (blocks.parts <= 2 * machine.threads)
      consider({.patches = blocks, .outputs = Partition::of(shape.outputs, panel, panel)});
  }
  return best;
}

}  // namespace pliant::cpu
