// How the Hopper attention kernel lays out shared memory, and how its first warpgroup fills it.
#pragma once

#include "attention_fragments.cuh"
#include "attention_hopper_ptx.cuh"

namespace attention {

using namespace hopper;

constexpr int kGroups = Config::kWarps / 4;
constexpr int kSlots = Config::kStages;
static_assert((kGroups == 2 || kGroups == 3) && kSlots >= 4);

// A matrix in shared memory is a series of panels of 64 columns, each swizzled in rows of 128 bytes.
constexpr int kPanelRowBytes = 128;
constexpr int kHeadPanels = ceil_div(Config::kHeadSize, 64);
constexpr int kValuePanels = ceil_div(Config::kValueSize, 64);
constexpr int kWidthTableRows = kRelative ? round_up(2 * Config::kGridWidth - 1, 32) : 0;
constexpr int kHeightTableRows = kRelative ? round_up(2 * Config::kGridHeight - 1, 32) : 0;

constexpr int kQueryBytes = kHeadPanels * 64 * kPanelRowBytes;
constexpr int kSlotBytes = larger(kHeadPanels, kValuePanels) * kTileKeys * kPanelRowBytes;
constexpr int kWidthTableBytes = kHeadPanels * kWidthTableRows * kPanelRowBytes;
constexpr int kTableBytes = kWidthTableBytes + kHeadPanels * kHeightTableRows * kPanelRowBytes;

// Axes: the head's columns, a grid row's keys (or all tokens), grid rows, and the last two batch axes.
struct TensorMaps {
  TensorMap q, k, v;
};

struct SharedLayout {
  static constexpr int kQueries = kSlots * kSlotBytes;
  static constexpr int kTables = kQueries + kGroups * kQueryBytes;
  static constexpr int kScratch = kTables + kTableBytes;
  static constexpr int kBarriers = kScratch + Config::kWarps * RelativeTerms::kFloats * 4;
  static_assert(kBarriers + 16 * (kSlots + kGroups) + 8 <= Config::kSharedBytes);

  unsigned base;

  __device__ unsigned slot(int index) const { return base + index * kSlotBytes; }
  __device__ unsigned queries(int group) const { return base + kQueries + group * kQueryBytes; }
  __device__ unsigned tables() const { return base + kTables; }
  __device__ unsigned slot_full(int index) const { return base + kBarriers + 8 * index; }
  __device__ unsigned slot_free(int index) const { return slot_full(kSlots + index); }
  __device__ unsigned queries_full(int group) const { return slot_full(2 * kSlots + group); }
  __device__ unsigned queries_free(int group) const { return queries_full(kGroups + group); }
  __device__ unsigned tables_full() const { return queries_full(2 * kGroups); }
};

struct RingPosition {
  int slot;
  unsigned parity;

  __device__ __forceinline__ explicit RingPosition(unsigned count) : slot(count % kSlots), parity(count / kSlots % 2) {}

  __device__ __forceinline__ RingPosition take() {
    const RingPosition taken = *this;
    if (++slot == kSlots) {
      slot = 0;
      parity ^= 1;
    }
    return taken;
  }
};

struct QueryTile {
  unsigned run;
  int place_in_run;
  unsigned batch;
  int first_query;

  __device__ __forceinline__ QueryTile(const Schedule& schedule, unsigned tile) {
    place_in_run = take_digit(tile, schedule.tiles_per_run);
    run = tile;
    first_query = 64 * (take_digit(tile, schedule.runs_per_batch) * schedule.tiles_per_run.value + place_in_run);
    batch = tile;
  }
};

__device__ __forceinline__ int first_tile_of_block(const Schedule& schedule, int block) {
  return (block * schedule.shares_per_block + min(block, schedule.longer_blocks)) * schedule.tiles_per_share;
}

__device__ __forceinline__ int middle_of_run(const Schedule& schedule, int first_query) {
  return first_query + 32 * schedule.tiles_per_run.value;
}

__device__ __forceinline__ int key_tiles(const Arguments& args) {
  return Config::kOneTile ? 1 : kRelative ? kGridTiles : args.key_tiles;
}

// Loads kRows rows from (token, grid_row) on. A broadcast batch axis has size 1 in the map.
template <int kPanels, int kRows>
__device__ __forceinline__ void load_matrix(unsigned target, unsigned barrier, const TensorMap& map, const View& view,
                                            const Arguments& args, unsigned batch, int token, int grid_row) {
  const int inner = take_digit(batch, args.batch[3]);
  mbarrier_arrive_expecting(barrier, kPanels * kRows * kPanelRowBytes);
#pragma unroll
  for (int panel = 0; panel < kPanels; ++panel) {
    load_tile_5d(target + panel * kRows * kPanelRowBytes, barrier, map, 64 * panel, token, grid_row,
                 view.batch_strides[3] != 0 ? inner : 0, view.batch_strides[2] != 0 ? batch : 0);
  }
}

__device__ __forceinline__ void send_keys_and_values(const TensorMaps& maps, const Arguments& args,
                                                     const Schedule& schedule, SharedLayout shared, int begin,
                                                     int end) {
  prefetch_tensor_map(maps.k);
  prefetch_tensor_map(maps.v);
  RingPosition ring(0);
  const QueryTile first(schedule, begin);
  const unsigned last_run = QueryTile(schedule, end - 1).run;
  wait_for_previous_kernel();
#pragma unroll 1
  for (unsigned run = first.run; run <= last_run; ++run) {
    unsigned batch = run;
    const int middle =
        middle_of_run(schedule, take_digit(batch, schedule.runs_per_batch) * 64 * schedule.tiles_per_run.value);
#pragma unroll 1
    for (int tile = 0; tile < key_tiles(args); ++tile) {
      const int token = kRelative ? 0 : tile * kTileKeys, grid_row = kRelative ? tile_at(tile, middle) * kTileRows : 0;
      const RingPosition keys = ring.take(), values = ring.take();
      mbarrier_wait(shared.slot_free(keys.slot), keys.parity ^ 1);
      load_matrix<kHeadPanels, kTileKeys>(shared.slot(keys.slot), shared.slot_full(keys.slot), maps.k, args.k, args,
                                          batch, token, grid_row);
      // The first products need the queries, so they should not queue behind a ring full of later tiles.
      if (run == first.run && tile == 0) mbarrier_wait(shared.slot_full(0), 0);
      // A group with no tile in the first run must not mistake that run's phase of a slot for a later one.
      if (Config::kOneTile && first.place_in_run > 0 && run == first.run + 1) mbarrier_wait(shared.slot_full(1), 0);
      mbarrier_wait(shared.slot_free(values.slot), values.parity ^ 1);
      load_matrix<kValuePanels, kTileKeys>(shared.slot(values.slot), shared.slot_full(values.slot), maps.v, args.v,
                                           args, batch, token, grid_row);
    }
  }
}

__device__ __forceinline__ void send_queries(const TensorMaps& maps, const Arguments& args, const Schedule& schedule,
                                             SharedLayout shared, int begin, int end) {
  prefetch_tensor_map(maps.q);
  if constexpr (kRelative) {
    mbarrier_arrive_expecting(shared.tables_full(), kTableBytes);
    load_bytes(shared.tables(), shared.tables_full(), args.tables, kTableBytes);
  }
  wait_for_previous_kernel();
#pragma unroll 1
  for (unsigned i = 0; i < end - begin; ++i) {
    const QueryTile tile(schedule, begin + i);
    const int group = i % kGroups;
    mbarrier_wait(shared.queries_free(group), i / kGroups % 2 ^ 1);
    load_matrix<kHeadPanels, 64>(shared.queries(group), shared.queries_full(group), maps.q, args.q, args, tile.batch,
                                 tile.first_query, 0);
  }
}

}  // namespace attention
