// Attention on Hopper, for fp16 with 16-byte aligned rows and no bias.
//
// One block stays on each multiprocessor. Its first warpgroup only drives the copy engine: one warp sends tiles of keys
// and values round a ring of slots, another refills each group's queries. Every other warpgroup takes 64 queries at a
// time, so that one's softmax runs beside another's products.
#pragma once

#include "attention_hopper_ptx.cuh"
#include "attention_hopper_softmax.cuh"

namespace attention {

using namespace hopper;

constexpr int kGroups = Config::kWarps / 4;
constexpr int kSlots = Config::kStages;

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

__device__ __forceinline__ int key_tiles(const Arguments& args) { return kRelative ? kGridTiles : args.key_tiles; }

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
    take_digit(batch, schedule.runs_per_batch);
#pragma unroll 1
    for (int tile = 0; tile < key_tiles(args); ++tile) {
      const int token = kRelative ? 0 : tile * kTileKeys, grid_row = kRelative ? tile * kTileRows : 0;
      const RingPosition keys = ring.take(), values = ring.take();
      mbarrier_wait(shared.slot_free(keys.slot), keys.parity ^ 1);
      load_matrix<kHeadPanels, kTileKeys>(shared.slot(keys.slot), shared.slot_full(keys.slot), maps.k, args.k, args,
                                          batch, token, grid_row);
      // The first products need the queries, so they should not queue behind a ring full of later tiles.
      if (run == first.run && tile == 0) mbarrier_wait(shared.slot_full(0), 0);
      // A group with no tile in the first run must not mistake that run's phase of a slot for a later one.
      if (first.place_in_run > 0 && run == first.run + 1 && tile == key_tiles(args) - 1) {
#pragma unroll 1
        for (int slot = 0; slot < 2 * key_tiles(args); ++slot) mbarrier_wait(shared.slot_full(slot), 0);
      }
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

// The descriptor of the operand `offset` bytes into a matrix. Only its low word takes any arithmetic.
__device__ __forceinline__ unsigned long long operand(unsigned matrix, int offset) {
  unsigned long long descriptor;
  const unsigned low = matrix / 16 + offset / 16, high = tile_descriptor<kPanelRowBytes>(0) >> 32;
  asm("mov.b64 %0, {%1, %2};" : "=l"(descriptor) : "r"(low), "r"(high));
  return descriptor;
}

// A group's queries as left operands. In registers they spare shared memory's bandwidth, and free their place early.
struct Queries {
  unsigned address;
  unsigned fragments[kHeadSteps][4];

  __device__ __forceinline__ void load() {
    const unsigned row = threadIdx.x % 128 / 32 * 16 + threadIdx.x % 16;
#pragma unroll
    for (int step = 0; step < kHeadSteps; ++step) {
      const unsigned piece = (step % 4 * 2 + threadIdx.x % 32 / 16) ^ row % 8;
      load_operands<false>(fragments[step], address + (step / 4 * 64 + row) * kPanelRowBytes + 16 * piece);
    }
  }
};

// Starts products = queries x rows', where `rows` are keys or a table.
template <int kCount>
__device__ __forceinline__ void start_query_product(float (&products)[kCount], const Queries& queries, unsigned rows) {
  constexpr int kPart = kCount > 64 ? kCount / 2 : kCount;  // ptxas refuses an instruction of more registers
  wgmma_fence();
#pragma unroll
  for (int first = 0; first < kCount; first += kPart) {
#pragma unroll
    for (int step = 0; step < kHeadSteps; ++step) {
      const int panel = step / 4, within = step % 4 * 32;
      auto& part = reinterpret_cast<float(&)[kPart]>(products[first]);
      const unsigned long long b = operand(rows, (panel * kCount + first) * 2 * kPanelRowBytes + within);
      if constexpr (Config::kQueriesInRegisters) {
        wgmma(part, queries.fragments[step], b, step > 0);
      } else {
        wgmma(part, operand(queries.address, panel * 64 * kPanelRowBytes + within), b, step > 0);
      }
    }
  }
  wgmma_commit();
}

// Starts outputs += weights x values.
__device__ __forceinline__ void start_value_product(float (&outputs)[kOutputs], const unsigned (&weights)[kKeySteps][4],
                                                    unsigned values) {
  constexpr int kFirst = smaller(kOutputs, 32), kSecond = larger(kOutputs - kFirst, 8);
  wgmma_fence();
#pragma unroll
  for (int step = 0; step < kKeySteps; ++step) {
    const int offset = step * 16 * kPanelRowBytes;
    wgmma<1>(reinterpret_cast<float(&)[kFirst]>(outputs), weights[step], operand(values, offset), true);
    if constexpr (kOutputs > kFirst) {
      wgmma<1>(reinterpret_cast<float(&)[kSecond]>(outputs[kOutputs - kSecond]), weights[step],
               operand(values, kTileKeys * kPanelRowBytes + offset), true);
    }
  }
  wgmma_commit();
}

// A warpgroup's work on one tile of queries.
class Consumer {
 public:
  __device__ __forceinline__ Consumer(const Arguments& args, SharedLayout shared, int group, float* scratch,
                                      unsigned ring_count, int arrivals)
      : args_(args), shared_(shared), group_(group), arrivals_(arrivals), ring_(ring_count) {
    terms_.attach(scratch);
    queries_.address = shared.queries(group);
  }

  __device__ __forceinline__ void find_relative_terms(int first_query) {
    if constexpr (Config::kQueriesInRegisters) queries_.load();
    if constexpr (kRelative) {
      const GridPositions positions(first_query);
      float by_column[larger(kWidthTableRows / 2, 8)], by_row[larger(kHeightTableRows / 2, 8)];
      start_query_product(by_column, queries_, shared_.tables());
      constexpr bool kTogether = kWidthTableRows + kHeightTableRows <= 128;  // if the registers allow
      if constexpr (kTogether) start_query_product(by_row, queries_, shared_.tables() + kWidthTableBytes);
      wgmma_wait<0>();
      pin_registers(by_column);
      __syncwarp();
      terms_.scatter<Config::kGridWidth>(by_column, 0, positions.columns);
      if constexpr (!kTogether) start_query_product(by_row, queries_, shared_.tables() + kWidthTableBytes);
      terms_.keep_columns();
      if constexpr (!kTogether) wgmma_wait<0>();
      pin_registers(by_row);
      terms_.scatter<Config::kGridHeight>(by_row, 0, positions.rows);
      terms_.keep_rows();
    }
  }

  __device__ __forceinline__ void attend() {
    float scores[kScores], factors[2];
    unsigned weights[kKeySteps][4];
    RingPosition keys = ring_.take();
    mbarrier_wait(shared_.slot_full(keys.slot), keys.parity);
    start_query_product(scores, queries_, shared_.slot(keys.slot));
    finish_scores<0, true>(scores, 0, keys.slot, factors);
    pack_weights(scores, weights);
#pragma unroll
    for (float& output : outputs_) output = 0.0f;
    pin_registers(outputs_);

    RingPosition values = wait_for_tiles(0, keys);
#pragma unroll 1
    for (int tile = 1; tile < key_tiles(args_); ++tile) {
      const int value_slot = values.slot;
      begin_turn();
      if constexpr (Config::kOverlap) {
        // The last tile's values are multiplied during this tile's softmax, at the price of registers for both.
        start_query_product(scores, queries_, shared_.slot(keys.slot));
        start_outputs(weights, value_slot);
      } else {
        start_outputs(weights, value_slot);
        finish_outputs(value_slot);
        start_query_product(scores, queries_, shared_.slot(keys.slot));
      }
      end_turn();
      const bool rescale = finish_scores<Config::kOverlap, false>(scores, tile, keys.slot, factors);
      if constexpr (Config::kOverlap) {
        // This wait also keeps ptxas from hoisting the next one above the exponentials.
        values = wait_for_tiles(tile, keys);
        finish_outputs(value_slot);
        pack_weights(scores, weights);
      } else {
        pack_weights(scores, weights);
        values = wait_for_tiles(tile, keys);
      }
      if (rescale) scale_rows(outputs_, factors);
    }
    start_outputs(weights, values.slot);
    sums_[0] = row_sum(sums_[0]);
    sums_[1] = row_sum(sums_[1]);
    finish_outputs(values.slot);
  }

  __device__ __forceinline__ void store(unsigned batch, int first_query) const {
    const int inner = take_digit(batch, args_.batch[3]);
    const View& out = args_.out;
    store_outputs(args_, static_cast<Half*>(out.data) + batch * out.batch_strides[2] + inner * out.batch_strides[3],
                  first_query, outputs_, sums_);
  }

 private:
  __device__ __forceinline__ void release(int slot) const {
    if (elect_one()) mbarrier_arrive_times(shared_.slot_free(slot), arrivals_);
  }

  __device__ __forceinline__ void begin_turn() const {
    if constexpr (Config::kTakeTurns) named_barrier_sync(1 + group_, 256);
  }

  __device__ __forceinline__ void end_turn() const {
    if constexpr (Config::kTakeTurns) named_barrier_arrive(1 + (group_ + 1) % kGroups, 256);
  }

  // Waits for the values of `tile`, which it returns, and for the next tile's keys if there is one.
  __device__ __forceinline__ RingPosition wait_for_tiles(int tile, RingPosition& keys) {
    const RingPosition values = ring_.take(), next = ring_.take();
    keys = tile + 1 < key_tiles(args_) ? next : values;
    mbarrier_wait_both(shared_.slot_full(values.slot), values.parity, shared_.slot_full(keys.slot), keys.parity);
    return values;
  }

  __device__ __forceinline__ void start_outputs(const unsigned (&weights)[kKeySteps][4], int slot) {
    start_value_product(outputs_, weights, shared_.slot(slot));
  }

  // Waits for the scores and leaves weights in their place. Returns whether the outputs so far need `factors`.
  template <int kPending, bool kFirst>
  __device__ __forceinline__ bool finish_scores(float (&scores)[kScores], int tile, int slot, float (&factors)[2]) {
    const bool last = tile == key_tiles(args_) - 1;
    float rows[kTileRows][2];
#pragma unroll
    for (int i = 0; kRelative && i < 2 * kTileRows; ++i) rows[i / 2][i % 2] = terms_.row(tile, i / 2, i % 2);
    wgmma_wait<kPending>();
    pin_registers(scores);
    release(slot);
    if ((Config::kQueriesInRegisters ? kFirst : last) & elect_one()) mbarrier_arrive(shared_.queries_free(group_));
    if constexpr (kRelative) {
#pragma unroll
      for (int i = 0; i < kScores; ++i) scores[i] += terms_.columns[i % kRowScores];
    } else if (last && args_.keys % kTileKeys != 0) {
      mask_keys_from(args_.keys - tile * kTileKeys, scores);
    }
    bool rescale = false;
    if constexpr (kFirst) {
      softmax_.start(scores, rows, args_.scale * kLog2e);
    } else {
      rescale = softmax_.advance(scores, rows, args_.scale * kLog2e, factors);
      if (rescale) sums_[0] *= factors[0], sums_[1] *= factors[1];
    }
#pragma unroll
    for (int i = 0; i < kScores; ++i) {
      scores[i] = fast_exp2(scores[i]);
      sums_[half_of(i)] += scores[i];
    }
    return rescale;
  }

  __device__ __forceinline__ void finish_outputs(int slot) {
    wgmma_wait<0>();
    pin_registers(outputs_);
    release(slot);
  }

  const Arguments& args_;
  const SharedLayout shared_;
  const int group_;
  const int arrivals_;
  RingPosition ring_;
  Queries queries_;
  RelativeTerms terms_;
  OnlineSoftmax softmax_;
  float outputs_[kOutputs];
  float sums_[2] = {};
};

__device__ __forceinline__ void consume(const Arguments& args, const Schedule& schedule, SharedLayout shared,
                                        float* scratch, int warp, int begin, int end) {
  const int group = warp / 4;
  const QueryTile first(schedule, begin);
  if constexpr (Config::kTakeTurns) {
    if (group == kGroups - 1) named_barrier_arrive(1, 256);
  }
  if constexpr (kRelative) mbarrier_wait(shared.tables_full(), 0);
  unsigned parity = 0;
#pragma unroll 1
  for (int index = begin + group; index < end; index += kGroups, parity ^= 1) {
    const QueryTile tile(schedule, index);
    const int first_query = tile.first_query + warp % 4 * 16;
    // The block's first tile also frees slots for the tiles of its run that fell to the previous block.
    Consumer consumer(args, shared, group, scratch + warp * RelativeTerms::kFloats,
                      (tile.run - first.run) * 2 * key_tiles(args), index == begin ? 1 + first.place_in_run : 1);
    mbarrier_wait(shared.queries_full(group), parity);
    consumer.find_relative_terms(first_query);
    consumer.attend();
    consumer.store(tile.batch, first_query);
  }
}

}  // namespace attention

extern "C" __global__ void __launch_bounds__(32 * Config::kWarps + 128, 1)
    attention_hopper(const __grid_constant__ attention::Arguments args,
                     const __grid_constant__ attention::Schedule schedule,
                     const __grid_constant__ attention::TensorMaps maps) {
  using namespace attention;
  extern __shared__ __align__(1024) unsigned char memory[];
  const SharedLayout shared{shared_address(memory)};
  if (threadIdx.x == 0) {
    for (int slot = 0; slot < kSlots; ++slot) {
      mbarrier_init(shared.slot_full(slot), 1);
      mbarrier_init(shared.slot_free(slot), 4 * schedule.tiles_per_run.value);
    }
    for (int group = 0; group < kGroups; ++group) {
      mbarrier_init(shared.queries_full(group), 1);
      mbarrier_init(shared.queries_free(group), 4);
    }
    mbarrier_init(shared.tables_full(), 1);
    mbarrier_init_fence();
  }
  __syncthreads();
  let_next_kernel_start();

  const int warp = warp_index();
  const int begin = first_tile_of_block(schedule, blockIdx.x), end = first_tile_of_block(schedule, blockIdx.x + 1);
  if (warp < 4) {
    release_registers<kGroups == 2 ? 40 : 32>();
    if (warp == 0 && elect_one()) send_keys_and_values(maps, args, schedule, shared, begin, end);
    if (warp == 1 && elect_one()) send_queries(maps, args, schedule, shared, begin, end);
  } else {
    acquire_registers<kGroups == 2 ? 232 : kGroups == 3 ? 160 : 112>();
    consume(args, schedule, shared, reinterpret_cast<float*>(memory + SharedLayout::kScratch), warp - 4, begin, end);
  }
}
