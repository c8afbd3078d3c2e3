#include "backends/cuda/hopper_choice.h"

#include <algorithm>
#include <cmath>

namespace pliant::cuda {
namespace {

// Each is compiled once for each epilogue that meets it, so there are few.
constexpr std::array kTiles = {
    // Small enough for two blocks on a multiprocessor.
    GemmTile{.columns = 32, .blocks_per_sm = 2},
    GemmTile{.columns = 64, .blocks_per_sm = 2},
    GemmTile{.columns = 128, .blocks_per_sm = 2},
    GemmTile{.columns = 64, .groups = 2, .blocks_per_sm = 2},
    // One team, for problems that a wave or two of tiles cover.
    GemmTile{.columns = 96, .groups = 2},
    GemmTile{.columns = 128, .groups = 2},
    GemmTile{.columns = 192, .groups = 2},
    GemmTile{.columns = 64, .groups = 3},
    GemmTile{.columns = 128, .groups = 3},
    // Two teams, for many waves.
    GemmTile{.row_blocks = 2, .columns = 32, .groups = 2, .teams = 2},
    GemmTile{.row_blocks = 2, .columns = 128, .teams = 2},
    GemmTile{.columns = 256, .teams = 2},
    // Few results, from long sums.
    GemmTile{.columns = 64, .blocks_per_sm = 2, .split = true},
    GemmTile{.columns = 64, .groups = 2, .blocks_per_sm = 2, .split = true},
    GemmTile{.columns = 128, .groups = 2, .split = true},
};

// Nanoseconds, and rates per nanosecond, fitted to timings of all choices on a wide range of layers on an H100 SXM.
constexpr double kFlopsPerSm = 6540;
constexpr double kOperandBytesPerSm = 211;  // from shared memory to the tensor cores
constexpr double kLeastStepTime = 99;
constexpr double kLoadBytesPerSmPair = 279;  // two multiprocessors share one port
constexpr double kCacheBytes = 11400, kCacheStoreBytes = 2020, kMemoryBytes = 2920;
constexpr double kEpilogueWorkTime = 0.001, kEpilogueByteTime = 0.0082;
constexpr double kSplitTime = 784, kSplitSumTime = 0.15;
constexpr double kPairTime = 490, kPairedWeightShare = 0.8;
// Small blocks are not spread evenly: some multiprocessors get two while others have none.
constexpr double kCrowding = 0.63;
// Larger clusters do not divide the chip's groups of multiprocessors evenly.
constexpr double kShareForLargeClusters = 0.85;
// Tensors begin to leave the L2 cache at the first size, and none stay at the second.
constexpr double kCachedBytes = 25e6, kUncachedBytes = 45e6;

// The time of activities that overlap, though never perfectly.
template <typename... Times>
double overlapped(Times... times) {
  return std::cbrt(((times * times * times) + ...));
}

double memory_time(const GemmProblem& problem) {
  const auto touched = [](const WindowAxis& axis) { return std::min(axis.input, axis.output * axis.filter); };
  const auto inputs = static_cast<double>(problem.images * touched(problem.y) * touched(problem.x) * problem.channels);
  const double bytes = 2 * inputs + static_cast<double>(problem.rows() * problem.columns) * problem.epilogue_bytes;
  return bytes / kMemoryBytes * std::clamp((bytes - kCachedBytes) / (kUncachedBytes - kCachedBytes), 0.0, 1.0);
}

double estimated_time(const GemmProblem& problem, const GemmLayout& layout, int multiprocessors) {
  const GemmChoice& choice = layout.choice;
  const hopper::GemmArguments& args = layout.arguments;
  const double rows = choice.tile.rows(), columns = choice.tile.columns, chunk = gemm_chunk(problem.channels);
  const double splits = choice.splits, loads = std::ceil(args.loads / splits), steps = loads * args.taps;

  const double usable = multiprocessors * (layout.cluster > 2 ? kShareForLargeClusters : 1);
  const double tiles = 1.0 * args.tiles * layout.cluster;
  const double per_block = std::ceil(tiles / layout.blocks), per_sm = std::ceil(tiles / usable);
  const bool shares_sm = layout.leaves_room();
  const double crowding = shares_sm && tiles > usable / 2 && tiles <= usable ? kCrowding : 0;

  const double step_time = 2 * rows * chunk * std::max(columns / kFlopsPerSm, (1 + columns / 64) / kOperandBytesPerSm);
  const double weight_share = args.resident_weights != 0 ? 1 / per_block : choice.paired ? kPairedWeightShare : 1;
  const double tile_bytes = loads * args.input_load_bytes + steps * 2 * columns * chunk * weight_share;
  const double products =
      overlapped((per_sm + crowding) * steps * step_time,
                 (shares_sm ? per_block : std::max(per_block, per_sm)) * steps * kLeastStepTime,
                 std::ceil(2 * tiles / usable) * tile_bytes / kLoadBytesPerSmPair, tiles * tile_bytes / kCacheBytes);

  // An epilogue is hidden only if another team or block multiplies meanwhile.
  const double epilogue = rows * columns / splits *
                          (kEpilogueWorkTime * problem.epilogue_work / std::sqrt(choice.tile.groups) +
                           kEpilogueByteTime * problem.epilogue_bytes);
  const double side_by_side = choice.tile.teams * (shares_sm ? std::ceil(layout.blocks / usable) : 1);
  const double in_turn = std::ceil(per_sm / side_by_side) * (products / per_sm + epilogue);
  const double stores =
      static_cast<double>(problem.rows() * problem.columns) * problem.epilogue_bytes / kCacheStoreBytes;

  const double split = choice.tile.split ? kSplitTime + kSplitSumTime * rows * columns * (1 - 1 / splits) : 0;
  return overlapped(std::max(products + epilogue, in_turn), memory_time(problem), stores) + split +
         (choice.paired ? kPairTime : 0);
}

std::vector<GemmChoice> list_choices() {
  std::vector<GemmChoice> choices;
  for (const GemmTile& tile : kTiles) {
    for (const TapSharing sharing : {TapSharing::kNone, TapSharing::kLine, TapSharing::kWindow}) {
      for (int blocks = 1; blocks <= tile.blocks_per_sm; ++blocks) {
        if (tile.split) {
          for (const int splits : {2, 3, 4, 6, 8}) choices.push_back({tile, sharing, false, splits, blocks});
        } else {
          choices.push_back({tile, sharing, false, 1, blocks});
          if (tile.columns >= 96) choices.push_back({tile, sharing, true, 1, blocks});
        }
      }
    }
  }
  return choices;
}

}  // namespace

const std::vector<GemmChoice>& gemm_choices() {
  static const std::vector<GemmChoice> choices = list_choices();
  return choices;
}

std::optional<GemmLayout> choose_gemm_layout(const GemmProblem& problem, int multiprocessors) {
  std::optional<GemmLayout> best;
  double least = 0;
  for (const GemmChoice& choice : gemm_choices()) {
    const std::optional<GemmLayout> layout = lay_out_gemm(problem, choice, multiprocessors);
    // A split is for filling the chip, so one that needs a second wave is of no use.
    if (!layout || (choice.tile.split && layout->blocks > multiprocessors * choice.blocks_per_sm)) continue;
    const double time = estimated_time(problem, *layout, multiprocessors);
    if (!best || time < least) best = layout, least = time;
  }
  return best;
}

}  // namespace pliant::cuda
