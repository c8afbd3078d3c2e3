#include "backends/cuda/hopper_choice.h"

#include <algorithm>
#include <cmath>

#include "base/rounding.h"

namespace pliant::cuda {
namespace {

// Each is compiled once for each epilogue that meets it, so there are few.
constexpr std::array kTiles = {
    // Small enough for two blocks on a multiprocessor.
    GemmTile{.columns = 32, .blocks_per_sm = 2},
    GemmTile{.columns = 64, .blocks_per_sm = 2},
    GemmTile{.columns = 96, .blocks_per_sm = 2},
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
    GemmTile{.columns = 96, .groups = 2, .split = true},
};

// Nanoseconds, and rates per nanosecond, fitted to timings of all choices on a wide range of layers on an H100 SXM.
// They serve to rank choices: an estimate itself errs by about 13%.
constexpr double kFlopsPerSm = 8420;
constexpr double kSharedBytesPerSm = 373, kLoadBytesPerSm = 187;
constexpr double kLeastStepTime = 84.1, kLoadLatency = 419;
constexpr double kCacheBytes = 9550, kCacheStoreBytes = 3750, kMemoryBytes = 3250;
// What a byte costs the L2 cache, against an operand's byte that one block loads for itself.
constexpr double kSharedWeightCost = 0.678, kSharedInputCost = 0.734, kEpilogueCost = 1.53;
// An epilogue's time: for a tile, and then for each result, each of its instructions and each of its bytes.
constexpr double kTileTime = 665, kResultTime = 0.0135, kInstructionTime = 0.00277, kResultByteTime = 0.00384;
constexpr double kSplitTime = 129, kSplitSumTime = 0.227, kClusterTime = 592;
// A block that needs a whole multiprocessor cannot get ready while the previous kernel's is still there.
constexpr double kLateStartTime = 248;
// Small blocks are not spread evenly: some multiprocessors get two while others have none.
constexpr double kCrowding = 0.572;
// Tensors begin to leave the L2 cache at the first size, and none stay at the second.
constexpr double kCachedBytes = 25e6, kUncachedBytes = 45e6;

// The time of activities that overlap, though never perfectly.
template <typename... Times>
double overlapped(Times... times) {
  return std::sqrt(std::sqrt(((times * times * times * times) + ...)));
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
  const double results = rows * columns / splits;
  const bool is_small = choice.blocks_per_sm > 1, is_resident = args.resident_weights != 0;

  const double usable = usable_multiprocessors(multiprocessors, layout.cluster);
  const double tiles = 1.0 * args.tiles * layout.cluster;
  const double per_block = std::ceil(tiles / layout.blocks), per_sm = std::ceil(tiles / usable);
  const double crowding = is_small && tiles <= usable ? kCrowding * std::clamp(2 * tiles / usable - 0.5, 0.0, 1.0) : 0;

  // One tile.
  const double input_bytes = loads * args.input_load_bytes;
  const double weight_bytes = steps * 2 * columns * chunk / (is_resident ? per_block : 1);
  const double operand_bytes = steps * 2 * chunk * rows * (1 + columns / 64);
  const double busy = std::max({steps * 2 * rows * columns * chunk / kFlopsPerSm,
                                (operand_bytes + input_bytes + weight_bytes) / kSharedBytesPerSm,
                                (input_bytes + weight_bytes) / kLoadBytesPerSm});
  const double laps = std::max(loads / args.input_stages, is_resident ? 0 : steps / args.weight_stages);
  const double latency = std::max(steps * kLeastStepTime, laps * kLoadLatency);
  // With an odd number of tiles down a matrix, the last one's partner loads its half of the weights, and no input.
  const double down = std::ceil(args.rows / rows);
  const double loading = choice.share_weights && !problem.is_windowed() ? down / (2 * std::ceil(down / 2)) : 1;
  const double traffic = loading * input_bytes * (choice.share_input ? kSharedInputCost : 1) +
                         weight_bytes * (choice.share_weights ? kSharedWeightCost : 1) +
                         (per_sm > 1 ? results * problem.epilogue_bytes * kEpilogueCost : 0);
  const double epilogue =
      kTileTime + results * (kResultTime + kResultByteTime * problem.epilogue_bytes +
                             kInstructionTime * problem.epilogue_work / std::sqrt(choice.tile.groups));

  // All of them. An epilogue is hidden only if another team or block multiplies meanwhile.
  const double products =
      overlapped((per_sm + crowding) * busy, (is_small ? per_block : per_sm) * latency, tiles * traffic / kCacheBytes);
  const double side_by_side = choice.tile.teams * (is_small ? std::ceil(layout.blocks / usable) : 1);
  const double in_turn = std::ceil(per_sm / side_by_side) * (products / per_sm + epilogue);
  const double stores =
      static_cast<double>(problem.rows() * problem.columns) * problem.epilogue_bytes / kCacheStoreBytes;

  double time = overlapped(std::max(products + epilogue, in_turn), memory_time(problem), stores);
  if (choice.tile.split) time += kSplitTime + kSplitSumTime * results * (splits - 1);
  if (choice.share_weights || choice.share_input) time += kClusterTime;
  if (!is_small && 2 * layout.blocks > usable) time += kLateStartTime;
  return time;
}

bool is_worth_estimating(const GemmProblem& problem, const GemmChoice& choice, int multiprocessors) {
  const int64_t results = problem.rows() * problem.columns, depth = problem.taps() * problem.channels;
  const GemmTile& tile = choice.tile;
  if (tile.split) {  // It is for filling the chip, so one that needs a second wave is of no use.
    const int64_t tiles = divide_up(problem.rows(), tile.rows()) * divide_up(problem.columns, tile.columns);
    return tiles * choice.splits <= int64_t{multiprocessors} * choice.blocks_per_sm &&
           depth >= int64_t{128} * choice.splits;
  }
  if (choice.share_weights || choice.share_input) return depth >= 256 && results >= 150'000'000 / depth;
  return true;
}

void add_clusters(GemmChoice choice, std::vector<GemmChoice>& choices) {
  const GemmTile& tile = choice.tile;
  if (tile.split) {
    for (const int splits : {2, 3, 4, 6, 8}) {
      choice.splits = splits;
      choices.push_back(choice);
    }
    return;
  }
  for (const bool weights : {false, true}) {
    for (const bool input : {false, true}) {
      if ((weights || input) && tile.columns < 64) continue;
      if (input && choice.sharing != TapSharing::kNone) continue;
      // Clusters of four leave multiprocessors idle, which large tiles cannot afford.
      if (weights && input && tile.rows() * tile.columns > 64 * 128) continue;
      choice.share_weights = weights, choice.share_input = input;
      choices.push_back(choice);
    }
  }
}

std::vector<GemmChoice> list_choices() {
  std::vector<GemmChoice> choices;
  for (const GemmTile& tile : kTiles) {
    for (const TapSharing sharing : {TapSharing::kNone, TapSharing::kLine, TapSharing::kWindow}) {
      for (int blocks = 1; blocks <= tile.blocks_per_sm; ++blocks) {
        add_clusters({.tile = tile, .sharing = sharing, .blocks_per_sm = blocks}, choices);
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

std::vector<GemmChoice> rank_gemm_choices(const GemmProblem& problem, int multiprocessors, size_t count) {
  std::vector<std::pair<double, const GemmChoice*>> estimates;
  for (const GemmChoice& choice : gemm_choices()) {
    if (!is_worth_estimating(problem, choice, multiprocessors)) continue;
    if (const std::optional<GemmLayout> layout = lay_out_gemm(problem, choice, multiprocessors)) {
      estimates.emplace_back(estimated_time(problem, *layout, multiprocessors), &choice);
    }
  }
  std::vector<GemmChoice> best(std::min(count, estimates.size()));
  std::ranges::partial_sort(estimates, estimates.begin() + std::ssize(best));
  for (size_t i = 0; i < best.size(); ++i) best[i] = *estimates[i].second;
  return best;
}

std::optional<GemmLayout> choose_gemm_layout(const GemmProblem& problem, int multiprocessors) {
  const std::vector<GemmChoice> best = rank_gemm_choices(problem, multiprocessors, 1);
  return best.empty() ? std::nullopt : lay_out_gemm(problem, best[0], multiprocessors);
}

}  // namespace pliant::cuda
