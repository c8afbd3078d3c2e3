#include "backends/cuda/hopper_layout.h"

#include <algorithm>

#include "backends/cuda/divisor.h"
#include "backends/cuda/hopper_weights.h"
#include "base/rounding.h"

namespace pliant::cuda {
namespace {

constexpr int64_t kSharedBytesPerSm = 228 * 1024;
constexpr int64_t kReservedBytesPerBlock = 1024;
constexpr int64_t kSwizzlePeriod = 1024;
constexpr int64_t kMostPositions = (int64_t{1} << 31) - 4096;
// Limits of an im2col tensor map.
constexpr int64_t kMostPixelsPerLoad = 1024, kMostCorner = 127, kMostOffset = 255, kMostStride = 8;

int narrow(int64_t value) { return static_cast<int>(value); }

// When taps share a load, the positions run on over the padding. The zeros after one line are those before the next.
int64_t positions_along(const WindowAxis& axis, bool shared) {
  return axis.output + (shared ? std::max<int64_t>(0, axis.reach() - std::min(axis.pad_before, axis.pad_after)) : 0);
}

bool set_corners(const WindowAxis& axis, int64_t positions, int& lower, int& upper) {
  const int64_t beyond = (positions - 1) * axis.stride - axis.pad_before - (axis.input - 1);
  lower = narrow(-axis.pad_before);
  upper = narrow(beyond);
  return axis.pad_before >= 0 && axis.pad_after >= 0 && axis.pad_before <= kMostCorner &&
         std::abs(beyond) <= kMostCorner && axis.reach() <= kMostOffset && axis.stride <= kMostStride;
}

bool set_windows(const GemmProblem& problem, GemmLayout& layout) {
  const WindowAxis &x = problem.x, &y = problem.y;
  const bool share_x = layout.choice.sharing != TapSharing::kNone;
  const bool share_y = layout.choice.sharing == TapSharing::kWindow;
  if ((share_x && x.stride > 1) || (share_y && y.stride > 1)) return false;
  if (share_y ? y.filter == 1 : share_x && x.filter == 1) return false;

  const int64_t pitch = positions_along(x, share_x), lines = positions_along(y, share_y);
  const int64_t pixels = layout.choice.tile.rows() + (share_x ? x.reach() : 0) + (share_y ? y.reach() * pitch : 0);
  if (!problem.is_windowed() && pixels > 256) return false;
  if (pixels > kMostPixelsPerLoad || problem.images * lines * pitch > kMostPositions) return false;
  layout.pixels_per_load = narrow(layout.choice.share_input ? pixels / 2 : pixels);

  hopper::GemmArguments& args = layout.arguments;
  args.windowed = problem.is_windowed() ? 1 : 0;
  args.pitch = divisor_of(pitch), args.lines = divisor_of(lines);
  args.output_width = narrow(x.output), args.output_height = narrow(y.output);
  args.stride_x = narrow(x.stride), args.stride_y = narrow(y.stride);
  args.pad_x = narrow(x.pad_before), args.pad_y = narrow(y.pad_before);
  args.dilation_x = narrow(x.dilation), args.dilation_y = narrow(y.dilation);
  args.taps_x = narrow(share_x ? x.filter : 1), args.taps = args.taps_x * narrow(share_y ? y.filter : 1);
  const int64_t row_bytes = int64_t{2} * gemm_chunk(problem.channels);
  args.next_tap_bytes = narrow(x.dilation * row_bytes);
  args.next_line_bytes = share_y ? narrow((y.dilation * pitch - args.taps_x * x.dilation) * row_bytes) : 0;
  args.loads_x = narrow(x.filter) / args.taps_x, args.loads_y = narrow(share_y ? 1 : y.filter);
  args.loads = narrow(divide_up(problem.channels, gemm_chunk(problem.channels))) * args.loads_x * args.loads_y;
  return set_corners(x, pitch, layout.lower_corner[0], layout.upper_corner[0]) &&
         set_corners(y, lines, layout.lower_corner[1], layout.upper_corner[1]);
}

bool set_grid(const GemmProblem& problem, int multiprocessors, GemmLayout& layout) {
  const GemmChoice& choice = layout.choice;
  hopper::GemmArguments& args = layout.arguments;
  const int64_t last_line = (problem.images - 1) * args.lines.value + args.output_height - 1;
  const int64_t positions = last_line * args.pitch.value + args.output_width;
  const int down = choice.share_weights ? 2 : 1, across = choice.share_input ? 2 : 1;
  const int64_t column_tiles = divide_up(problem.columns, int64_t{across} * choice.tile.columns);
  if (column_tiles * across * choice.tile.columns > problem.columns + kSlackColumns) return false;
  const int64_t tiles = divide_up(positions, int64_t{down} * choice.tile.rows()) * column_tiles;
  if (tiles * choice.splits > kMostPositions / 2 || choice.splits > args.loads) return false;

  args.rows = narrow(problem.rows()), args.columns = narrow(problem.columns);
  args.column_tiles = divisor_of(column_tiles);
  args.tiles = narrow(tiles);
  args.group_columns = divisor_of(problem.group_columns > 0 ? problem.group_columns : problem.columns);
  args.group_channels = problem.group_columns > 0 ? narrow(problem.channels) : 0;
  args.share_weights = down - 1, args.share_input = across - 1;
  args.splits = divisor_of(choice.splits);
  layout.cluster = down * across * choice.splits;
  const int resident = usable_multiprocessors(multiprocessors, layout.cluster) * choice.blocks_per_sm / layout.cluster;
  layout.blocks = layout.cluster * (choice.tile.split ? args.tiles : std::min(args.tiles, resident));
  return layout.blocks > 0;
}

bool set_rings(const GemmProblem& problem, GemmLayout& layout) {
  const GemmChoice& choice = layout.choice;
  hopper::GemmArguments& args = layout.arguments;
  const int64_t row_bytes = int64_t{2} * gemm_chunk(problem.channels);
  const int64_t share = layout.leaves_room ? kSharedBytesPerSm * 3 / 4 : kSharedBytesPerSm / choice.blocks_per_sm;
  const int64_t room = share - kReservedBytesPerBlock - hopper::kGemmBarrierBytes;
  const int64_t load_bytes = layout.pixels_per_load * row_bytes * (choice.share_input ? 2 : 1);
  const int64_t input_bytes = divide_up(load_bytes, kSwizzlePeriod) * kSwizzlePeriod;
  const int64_t weight_bytes = choice.tile.columns * row_bytes;
  const int64_t taps = args.taps, steps = args.loads * taps;
  const int64_t tiles_per_block = divide_up(args.tiles, layout.blocks / layout.cluster);
  const int64_t loads = tiles_per_block * divide_up(args.loads, choice.splits);
  const auto bytes = [&](int64_t inputs, int64_t weights) { return inputs * input_bytes + weights * weight_bytes; };

  const bool resident = tiles_per_block > 1 && !choice.share_weights &&
                        layout.blocks / layout.cluster % args.column_tiles.value == 0 &&
                        steps <= hopper::kGemmMaxStages && bytes(taps > 1 ? 2 : 4, steps) <= room;
  const int64_t most_inputs = std::min<int64_t>(loads, hopper::kGemmMaxStages);
  const int64_t most_weights = resident ? steps : std::min<int64_t>(loads * taps, hopper::kGemmMaxStages);
  int64_t inputs = std::min<int64_t>(2, most_inputs), weights = resident ? steps : std::min<int64_t>(2, most_weights);
  if (bytes(inputs, weights) > room) return false;
  while (true) {  // Grow the ring that reaches fewer steps ahead.
    const bool input_fits = inputs < most_inputs && bytes(inputs + 1, weights) <= room;
    const bool weight_fits = weights < most_weights && bytes(inputs, weights + 1) <= room;
    if (!input_fits && !weight_fits) break;
    ++(input_fits && (!weight_fits || (inputs - 1) * taps < weights) ? inputs : weights);
  }

  // A split tile's partial sums come in pieces of 1 KiB, a whole number from each block.
  const int64_t pieces = int64_t{choice.tile.rows()} * choice.tile.columns / 256;
  const int64_t inbox = choice.tile.split ? divide_up(pieces, choice.splits) * choice.splits * 1024 : 0;
  args.input_stages = narrow(inputs), args.weight_stages = narrow(weights);
  args.input_stage_bytes = narrow(input_bytes), args.input_load_bytes = narrow(load_bytes);
  args.resident_weights = resident ? 1 : 0;
  args.step_bytes = narrow(packed_columns(problem.columns) * row_bytes);
  // Blocks that could share a multiprocessor often do, even while others stand idle. Asking for half prevents it.
  const int64_t least = choice.blocks_per_sm == 1 ? kSharedBytesPerSm / 2 : 0;
  layout.shared_bytes = narrow(hopper::kGemmBarrierBytes + std::max({bytes(inputs, weights), inbox, least}));
  return inbox <= room;
}

}  // namespace

std::optional<GemmLayout> lay_out_gemm(const GemmProblem& problem, const GemmChoice& choice, int multiprocessors) {
  if (problem.rows() <= 0 || problem.channels <= 0 || problem.columns <= 0) return std::nullopt;
  if (choice.tile.split != (choice.splits > 1) || (choice.tile.split && (choice.share_weights || choice.share_input)))
    return std::nullopt;
  if (choice.share_input && (choice.sharing != TapSharing::kNone || problem.group_columns > 0)) return std::nullopt;
  if (problem.group_columns % choice.tile.columns != 0) return std::nullopt;
  if (choice.blocks_per_sm > choice.tile.blocks_per_sm) return std::nullopt;
  if (packed_columns(problem.columns) * 128 > kMostPositions) return std::nullopt;
  GemmLayout layout;
  layout.choice = choice;
  layout.leaves_room =
      problem.beside_norm && !problem.is_windowed() && choice.tile.teams == 1 && choice.blocks_per_sm == 1;
  if (set_windows(problem, layout) && set_grid(problem, multiprocessors, layout) && set_rings(problem, layout)) {
    return layout;
  }
  return std::nullopt;
}

int usable_multiprocessors(int multiprocessors, int cluster) {
  return cluster <= 2 ? multiprocessors : std::max(1, multiprocessors * 10 / 11 * cluster / (cluster + cluster % 2));
}

std::string gemm_tile_type(const GemmTile& tile, int chunk, bool leaves_room) {
  std::string type = "hopper::GemmTile<";
  for (const int value : {tile.row_blocks, tile.columns, tile.groups, tile.teams, tile.blocks_per_sm, chunk}) {
    type += std::to_string(value) + ", ";
  }
  // Tiles of one warpgroup leave registers anyway, and those of three have none to spare.
  const bool spares_registers = leaves_room && tile.groups == 2 && tile.blocks_per_sm == 1;
  return type + (tile.split ? "true" : "false") + (spares_registers ? ", 512>" : ">");
}

}  // namespace pliant::cuda
