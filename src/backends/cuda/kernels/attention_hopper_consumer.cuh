// The main loop of the Hopper attention kernel.
#pragma once

#include "attention_hopper_products.cuh"
#include "attention_hopper_softmax.cuh"

namespace attention {

// A warpgroup's work on one tile of queries.
class Consumer {
 public:
  __device__ __forceinline__ Consumer(const Arguments& args, SharedLayout shared, int group, float* scratch,
                                      unsigned ring_count, int arrivals, int middle_query)
      : args_(args),
        shared_(shared),
        group_(group),
        arrivals_(arrivals),
        middle_query_(middle_query),
        ring_(ring_count) {
    terms_.attach(scratch);
    queries_.address = shared.queries(group);
  }

  __device__ __forceinline__ void find_relative_terms(int first_query) {
#pragma unroll
    for (int step = 0; Config::kQueriesInRegisters && step < kHeadSteps; ++step) queries_.load(step);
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
    weigh_first_tile(keys.slot, scores);
    pack_weights(scores, weights);
#pragma unroll
    for (float& output : outputs_) output = 0.0f;
    pin_registers(outputs_);

    RingPosition values = wait_for_tiles(0, keys);
    if constexpr (Config::kOneTile) end_turn();
#pragma unroll 1
    for (int tile = 1; tile < key_tiles(args_); ++tile) {
      const int value_slot = values.slot;
      if constexpr (Config::kProductTurns) begin_turn();
      if constexpr (Config::kOverlap) {
        // The last tile's values are multiplied during this tile's softmax, at the price of registers for both.
        start_query_product(scores, queries_, shared_.slot(keys.slot));
        start_outputs(weights, value_slot);
      } else {
        start_outputs(weights, value_slot);
        finish_outputs(value_slot);
        start_query_product(scores, queries_, shared_.slot(keys.slot));
      }
      if constexpr (Config::kProductTurns) end_turn();
      const bool rescale = weigh_later_tile(tile, keys.slot, scores, weights, factors);
      values = wait_for_tiles(tile, keys);
      if constexpr (Config::kOverlap) {
        finish_outputs(value_slot);
        pack_weights(scores, weights);
        if (rescale) scale_rows(outputs_, factors);
      }
    }
    start_outputs(weights, values.slot);
    sums_[0] = softmax_.total(0);
    sums_[1] = softmax_.total(1);
    finish_outputs(values.slot);
  }

  __device__ __forceinline__ void store(unsigned batch, int first_query) const {
    const int inner = take_digit(batch, args_.batch[3]);
    const View& out = args_.out;
    store_outputs(args_, static_cast<Narrow*>(out.data) + batch * out.batch_strides[2] + inner * out.batch_strides[3],
                  first_query, outputs_, sums_);
  }

 private:
  __device__ __forceinline__ void release(int slot) const {
    if (elect_one()) mbarrier_arrive_times(shared_.slot_free(slot), arrivals_);
  }

  // Left alone, the groups fall into step and queue for the same unit. So they take turns at whichever is
  // the larger part: the exponentials, or the products.
  __device__ __forceinline__ void begin_turn() const { named_barrier_sync(1 + group_, 256); }

  __device__ __forceinline__ void end_turn() const { named_barrier_arrive(1 + (group_ + 1) % kGroups, 256); }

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

  __device__ __forceinline__ void load_row_terms(int step, float (&rows)[kTileRows][2]) const {
    const int tile = tile_at(step, middle_query_);
#pragma unroll
    for (int i = 0; kRelative && i < 2 * kTileRows; ++i) rows[i / 2][i % 2] = terms_.row(tile, i / 2, i % 2);
  }

  // Adds the terms of grid columns, or hides the keys past the end.
  __device__ __forceinline__ void complete_scores(int step, float (&scores)[kScores]) const {
    if constexpr (kRelative) {
#pragma unroll
      for (int i = 0; i < kScores; ++i) scores[i] += terms_.columns[i % kRowScores];
    } else if ((step + 1) * kTileKeys > args_.keys) {
      mask_keys_from(args_.keys - step * kTileKeys, scores);
    }
  }

  __device__ __forceinline__ void release_keys(int step, int slot) const {
    release(slot);
    const int last_use = Config::kQueriesInRegisters ? 0 : key_tiles(args_) - 1;
    if ((step == last_use) & elect_one()) mbarrier_arrive(shared_.queries_free(group_));
  }

  __device__ __forceinline__ void weigh_first_tile(int slot, float (&scores)[kScores]) {
    float rows[kTileRows][2], unused[2];
    load_row_terms(0, rows);
    wgmma_wait<0>();
    pin_registers(scores);
    release_keys(0, slot);
    complete_scores(0, scores);
    softmax_.raise<true>(scores, rows, args_.scale * kLog2e, unused);
    if constexpr (Config::kOneTile) begin_turn();
    softmax_.weigh(scores, rows, args_.scale * kLog2e);
    softmax_.accept_tile();
  }

  // Hopes that the reference will do, so that no search for a maximum stands between the product and the exponentials.
  // Returns whether it did not, and the outputs so far need `factors`.
  __device__ __forceinline__ bool weigh_later_tile(int step, int slot, float (&scores)[kScores],
                                                   unsigned (&weights)[kKeySteps][4], float (&factors)[2]) {
    float rows[kTileRows][2];
    load_row_terms(step, rows);
    if constexpr (!Config::kProductTurns) begin_turn();
    wgmma_wait<Config::kOverlap>();
    pin_registers(scores);
    complete_scores(step, scores);
    softmax_.weigh(scores, rows, args_.scale * kLog2e);
    if constexpr (!Config::kOverlap) pack_weights(scores, weights);
    const bool again = softmax_.overflowed();
    if constexpr (!Config::kProductTurns) end_turn();
    if (__builtin_expect(again, 0)) {
      multiply_keys_alone(scores, queries_, shared_.slot(slot));
      complete_scores(step, scores);
      load_row_terms(step, rows);
      softmax_.raise<false>(scores, rows, args_.scale * kLog2e, factors);
      softmax_.weigh(scores, rows, args_.scale * kLog2e);
      if constexpr (!Config::kOverlap) {
        pack_weights(scores, weights);
        scale_rows(outputs_, factors);
      }
    }
    softmax_.accept_tile();
    release_keys(step, slot);
    return again;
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
  const int middle_query_;
  RingPosition ring_;
  Queries queries_;
  RelativeTerms terms_;
  OnlineSoftmax softmax_;
  float outputs_[kOutputs];
  float sums_[2];
};

}  // namespace attention
