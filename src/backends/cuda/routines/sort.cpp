#include <algorithm>
#include <bit>

#include "backends/cuda/kernels/routine_arguments.cuh"
#include "backends/cuda/routines/call.h"
#include "plan/routines/host.h"

namespace pliant::cuda {
namespace {

/// Each row's sorted runs after a pass.
struct Level {
  int64_t runs = 0;
  int64_t room = 0;
};

/// The fewest runs to merge at once that need no more passes than the most would.
int64_t merged_at_once(int64_t runs) {
  const auto passes = [&](int64_t ways) {
    int count = 0;
    for (int64_t left = runs; left > 1; left = divide_up(left, ways)) ++count;
    return count;
  };
  int64_t ways = 2;
  while (passes(ways) > passes(routines::kMostMergedRuns)) ++ways;
  return ways;
}

}  // namespace

void add_sort(RoutineCall& call, const DeviceArray& keys, Pointer wanted, bool descending, int64_t kept, Pointer order,
              Pointer counts) {
  const int64_t rows = row_count(keys.shape), length = keys.shape.back();
  const size_t item_bytes = keys.type == DType::kF32 ? 8 : 16;
  const auto tile = std::clamp<int64_t>(std::bit_ceil(static_cast<uint64_t>(length)), 64, routines::kSortTile);
  // A run has room for one item even if none is kept, since the counts are still wanted.
  const int64_t most_room = std::max<int64_t>(kept, 1);
  std::vector<Level> levels{{std::max<int64_t>(divide_up(length, tile), 1), std::min(most_room, tile)}};
  const int64_t ways = merged_at_once(levels[0].runs);
  while (levels.back().runs > 1)
    levels.push_back({divide_up(levels.back().runs, ways), std::min(most_room, levels.back().room * ways)});
  levels.back().room = kept;

  // Passes write to two places in turn, but for the last.
  const size_t last = levels.size() - 1;
  std::array<Pointer, 2> items, lengths;
  for (size_t side = 0; side < std::min<size_t>(last, 2); ++side) {
    int64_t most = 0;
    for (size_t k = side; k < last; k += 2) most = std::max(most, levels[k].runs * levels[k].room);
    items[side] = call.reserve(rows * most, item_bytes);
    lengths[side] = call.reserve(rows * levels[side].runs, sizeof(int64_t));
  }
  const std::string source = routine_source("sort.cuh", keys.type);
  const auto launch = [&](size_t k, const char* name, int64_t blocks, int64_t threads, size_t shared, auto... from) {
    call.launch(name, source, {blocks, 1}, threads, shared, from..., items[k % 2], k == last ? order : Pointer{},
                k == last ? counts : lengths[k % 2], small_size(levels[k].room));
  };
  launch(0, "pliant_sort_tiles", rows * levels[0].runs, tile / 2, static_cast<size_t>(tile) * item_bytes, keys.data,
         wanted, small_size(length), small_size(levels[0].runs), descending);
  for (size_t k = 1; k <= last; ++k) {
    const Level& from = levels[k - 1];
    const int64_t group_blocks = divide_up(small_size(std::min(ways, from.runs) * from.room), routines::kThreads);
    launch(k, "pliant_merge_runs", rows * levels[k].runs * group_blocks, routines::kThreads, 0, items[(k - 1) % 2],
           lengths[(k - 1) % 2], small_size(from.room), small_size(from.runs), small_size(ways),
           small_size(group_blocks));
  }
}

void add_launches(const Sort& sort, RoutineCall& call) {
  const bool is_masked = call.operands.size() > 1;
  add_sort(call, call.operands[0], is_masked ? call.operands[1].data : Pointer{}, sort.descending,
           call.results[0].shape.back(), call.results[0].data, is_masked ? call.results[1].data : Pointer{});
}

}  // namespace pliant::cuda
