#include <algorithm>

#include "backends/cuda/kernels/routine_arguments.cuh"
#include "backends/cuda/routines/call.h"

namespace pliant::cuda {
namespace {

/// With this many rows, a block for each keeps the GPU busy enough, and one launch does all the work.
constexpr int64_t kManyRows = 32;
constexpr int64_t kMostOverlapBytes = 32 << 20;

}  // namespace

void add_launches(const Suppression& suppression, RoutineCall& call) {
  constexpr int64_t kChunk = routines::kSuppressionChunk;
  const std::vector<DeviceArray>& in = call.operands;
  const int64_t classes = in[1].shape[1], rows = in[1].shape[0] * classes, candidates = in[1].shape[2];
  if (rows == 0) return;
  const bool alone = rows >= kManyRows || candidates <= kChunk;
  int64_t panel = alone ? kChunk : std::min<int64_t>(divide_up(candidates, kChunk) * kChunk, routines::kLargestPanel);
  while (panel > kChunk && rows * panel * panel / 8 > kMostOverlapBytes) panel -= kChunk;

  const int64_t words = panel / 32;
  const Pointer workspace = call.reserve(rows * (words + 1) * panel, sizeof(unsigned));
  const routines::SuppressionSizes sizes{in[0].shape[2],           candidates,
                                         call.results[0].shape[2], small_size(in[0].shape[1] == 1 ? classes : 1),
                                         small_size(panel),        suppression.margin};
  const auto launch = [&](const char* name, std::array<int64_t, 2> blocks, auto... more) {
    call.launch(name, "#include \"suppression.cuh\"\n", blocks, kChunk, 0, in[0].data, in[1].data, in[2].data,
                in[3].data, in[4].data, call.results[0].data, call.results[1].data, workspace, sizes, more...);
  };
  if (alone) return launch("pliant_keep_boxes", {rows, 1}, int64_t{0}, true);
  const int64_t row_blocks = std::min(words * words / (kChunk / 32), divide_up(4 * call.target.multiprocessors, rows));
  for (int64_t start = 0; start < candidates; start += panel) {
    launch("pliant_compare_boxes", {row_blocks, rows}, start);
    launch("pliant_keep_boxes", {rows, 1}, start, false);
  }
}

}  // namespace pliant::cuda
