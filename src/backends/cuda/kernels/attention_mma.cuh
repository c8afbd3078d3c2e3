// Attention on the tensor cores of SM75 and later (mma.sync), for 16-bit operands of any head size and alignment.
//
// Each warp keeps Config::kWarpTiles tiles of 16 queries in registers, while the block passes tiles of keys and values
// through shared memory. If the keys are split, a block sees only some of them, and attention_merge ends the job.
#pragma once

#include "attention_mma_loads.cuh"

namespace attention {

constexpr int kWarpTiles = Config::kWarpTiles;
constexpr int kStages = Config::kStages;
constexpr int kTilesAhead = larger(kStages - 1, 1);
constexpr unsigned kTwoOnes = kMultipliesBFloat ? 0x3f803f80 : 0x3c003c00;
// Sums of weights stay below this, which leaves room in fp32 for their products with the values.
constexpr float kLargestSum = 0x1p40f;

using KeyLoader = TileLoader<Config::kBlockHeads * Config::kHeadSize>;
using ValueLoader = TileLoader<Config::kBlockHeads * Config::kValueSize>;
constexpr int kStageBytes = KeyLoader::kTileBytes + ValueLoader::kTileBytes;
static_assert(kStages * kStageBytes + Config::kWarps * kWarpTiles * RelativeTerms::kFloats * 4 <= Config::kSharedBytes);
static_assert(!Config::kHasBias || (kWarpTiles == 1 && !kRelative));
static_assert(Config::kOneTile || (kAsyncCopies ? kStages >= 2 : kStages <= 2));

__device__ __forceinline__ int warp_head() { return threadIdx.x / 32 % Config::kBlockHeads; }

// The state of 16 queries.
struct QueryTile {
  unsigned queries[kHeadSteps][4];
  RelativeTerms terms;
  Config::Bias bias[kScores];
  // What is subtracted before exponentiating: in base 2, but natural with a bias, which may be as low as a float goes.
  float reference[2] = {kLowest, kLowest};
  float outputs[kOutputs + 4] = {};  // the last four are the weights times ones

  // `table` holds right operands in the order [block of 8 rows][step][lane].
  __device__ __forceinline__ void multiply_block(const uint2* table, int block, float* products) const {
#pragma unroll
    for (int step = 0; step < kHeadSteps; ++step) {
      const uint2 b = table[(block * kHeadSteps + step) * 32 + threadIdx.x % 32];
      multiply_add(products, queries[step], b.x, b.y);
    }
  }

  template <int kExtent>
  __device__ __forceinline__ void multiply_table(const uint2* table, const int (&positions)[2]) {
    // A query at position p needs rows p to p + kExtent - 1. On a long axis, the 16 queries need little more.
    if constexpr (kExtent > 32) {
      int lowest = min(positions[0], positions[1]), highest = max(positions[0], positions[1]);
#pragma unroll
      for (int step = 4; step < 32; step *= 2) {
        lowest = min(lowest, __shfl_xor_sync(kAllLanes, lowest, step));
        highest = max(highest, __shfl_xor_sync(kAllLanes, highest, step));
      }
      const int first = __shfl_sync(kAllLanes, lowest / 8, 0),
                last = __shfl_sync(kAllLanes, (highest + kExtent - 1) / 8, 0);
#pragma unroll 4
      for (int block = first; block <= last; ++block) {
        float products[4] = {};
        multiply_block(table, block, products);
        terms.scatter<kExtent>(products, 8 * block, positions);
      }
    } else {
      constexpr int kBlocks = larger(ceil_div(2 * kExtent - 1, 8), 1);
      float products[4 * kBlocks] = {};
#pragma unroll
      for (int block = 0; block < kBlocks; ++block) multiply_block(table, block, products + 4 * block);
      terms.scatter<kExtent>(products, 0, positions);
    }
  }

  __device__ __forceinline__ void find_relative_terms(const Arguments& args, int first_query, float* scratch) {
    const GridPositions positions(first_query);
    const uint2* tables = static_cast<const uint2*>(args.tables);
    terms.attach(scratch);
    multiply_table<Config::kGridWidth>(tables, positions.columns);
    terms.keep_columns();
    multiply_table<Config::kGridHeight>(tables + ceil_div(2 * Config::kGridWidth - 1, 8) * kHeadSteps * 32,
                                        positions.rows);
    terms.keep_rows();
  }

  __device__ __forceinline__ void store_partials(const Arguments& args, const BlockWork& work, int first_query) const {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int query = first_query + fragment_row() + 8 * half;
      if (query >= args.queries.value) continue;
      float* partial = work.partial(args, warp_head(), query);
#pragma unroll
      for (int i = 2 * half; i < kOutputs; i += 4) {
        const int column = column_of(i) + fragment_column();
        if (column < kPartialFloats - 4) *reinterpret_cast<float2*>(partial + column) = {outputs[i], outputs[i + 1]};
      }
      const float maximum = reference[half] * (Config::kHasBias ? 1.0f : 1.0f / kLog2e);
      if (fragment_column() == 0)
        *reinterpret_cast<float2*>(partial + kPartialFloats - 4) = {maximum, outputs[kOutputs + 2 * half]};
    }
  }
};

// A tile of keys and values in shared memory, and a warp's work on it, 16 keys at a step.
//
// Only the first tile is searched for its maximum. Later ones keep that reference, which makes each a single run of
// independent steps. If a weight grows too large then so does its sum, and the tile is done again after a search.
class KeyTile {
 public:
  __device__ __forceinline__ KeyTile(const Arguments& args, int index, unsigned address)
      : index_(index), keys_left_(args.keys - index * kTileKeys), scale_(args.scale) {
    const unsigned lane = threadIdx.x % 32;
    keys_ = address + ((lane / 16 * 8 + lane % 8) * KeyLoader::kRowBytes + lane / 8 % 2 * 16 +
                       2 * Config::kHeadSize * warp_head());
    values_ = address + (KeyLoader::kTileBytes + lane % 16 * ValueLoader::kRowBytes + lane / 16 * 16 +
                         2 * Config::kValueSize * warp_head());
  }

  __device__ __forceinline__ void attend(QueryTile (&tiles)[kWarpTiles], bool search) const {
    float outputs[kWarpTiles][kOutputs + 4];
#pragma unroll 1
    for (;; search = true) {
      if (__builtin_expect(search, 0)) raise_references(tiles);
#pragma unroll
      for (int i = 0; i < kWarpTiles * (kOutputs + 4); ++i) {
        outputs[i % kWarpTiles][i / kWarpTiles] = tiles[i % kWarpTiles].outputs[i / kWarpTiles];
      }
      if (kRelative || (!Config::kOneTile && keys_left_ >= kTileKeys)) {
        accumulate<false>(tiles, outputs);
      } else {
        accumulate<true>(tiles, outputs);
      }
      float sums = 0.0f;
#pragma unroll
      for (int t = 0; t < kWarpTiles; ++t) sums += outputs[t][kOutputs] + outputs[t][kOutputs + 2];
      if (search || __all_sync(kAllLanes, sums < kLargestSum)) break;
    }
#pragma unroll
    for (int i = 0; i < kWarpTiles * (kOutputs + 4); ++i) {
      tiles[i % kWarpTiles].outputs[i / kWarpTiles] = outputs[i % kWarpTiles][i / kWarpTiles];
    }
  }

 private:
  // The scores of a step, without the terms of grid rows. With a bias they are scaled, otherwise not yet.
  template <bool kMasked>
  __device__ __forceinline__ void find_scores(const QueryTile (&tiles)[kWarpTiles], int step,
                                              float (&scores)[kWarpTiles][8]) const {
#pragma unroll
    for (int i = 0; i < 8 * kWarpTiles; ++i) {
      scores[i / 8][i % 8] = kRelative ? tiles[i / 8].terms.columns[(8 * step + i % 8) % kRowScores] : 0.0f;
    }
#pragma unroll
    for (int slice = 0; slice < kHeadSteps; ++slice) {
      unsigned b[4];
      load_operands<false>(b, keys_ + 16 * step * KeyLoader::kRowBytes + 32 * slice);
#pragma unroll
      for (int t = 0; t < kWarpTiles; ++t) {
        multiply_add(&scores[t][0], tiles[t].queries[slice], b[0], b[1]);
        multiply_add(&scores[t][4], tiles[t].queries[slice], b[2], b[3]);
      }
    }
#pragma unroll
    for (int i = 0; i < 8 * kWarpTiles; ++i) {
      float& score = scores[i / 8][i % 8];
      const int value = 8 * step + i % 8;
      if constexpr (Config::kHasBias) score = fmaf(score, scale_, to_float(tiles[i / 8].bias[value]));
      if (kMasked && column_of(value) >= keys_left_ - fragment_column()) score = minus_infinity();
    }
  }

  __device__ __forceinline__ void raise_references(QueryTile (&tiles)[kWarpTiles]) const {
    float highest[kWarpTiles][2];
#pragma unroll
    for (int step = 0; step < kKeySteps; ++step) {
      float scores[kWarpTiles][8];
      find_scores<!kRelative>(tiles, step, scores);
#pragma unroll
      for (int pair = 0; pair < 4 * kWarpTiles; ++pair) {
        const int t = pair / 4, i = pair % 4 * 2, half = half_of(i);
        float maximum = fmaxf(scores[t][i], scores[t][i + 1]);
        if constexpr (kRelative) maximum += tiles[t].terms.row(index_, (8 * step + i) / kRowScores, half);
        highest[t][half] = step == 0 && i < 4 ? maximum : fmaxf(highest[t][half], maximum);
      }
    }
#pragma unroll
    for (int t = 0; t < kWarpTiles; ++t) {
      float factors[2];
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        float& reference = tiles[t].reference[half];
        const float raised =
            fmaxf(reference, row_maximum(highest[t][half]) * (Config::kHasBias ? 1.0f : scale_ * kLog2e));
        factors[half] = Config::kHasBias ? exp_of_difference(reference, raised) : quick_exp2(reference - raised);
        reference = raised;
      }
      if constexpr (!Config::kOneTile) scale_rows(tiles[t].outputs, factors);
    }
  }

  __device__ __forceinline__ float weight(const QueryTile& tile, float score, int value) const {
    const float reference = tile.reference[half_of(value)], scale = scale_ * kLog2e;
    if constexpr (Config::kHasBias) return exp_of_difference(score, reference);
    const float offset =
        kRelative ? fmaf(tile.terms.row(index_, value / kRowScores, half_of(value)), scale, -reference) : -reference;
    return quick_exp2(fmaf(score, scale, offset));
  }

  template <bool kMasked>
  __device__ __forceinline__ void accumulate(const QueryTile (&tiles)[kWarpTiles],
                                             float (&outputs)[kWarpTiles][kOutputs + 4]) const {
#pragma unroll
    for (int step = 0; step < kKeySteps; ++step) {
      float scores[kWarpTiles][8];
      unsigned weights[kWarpTiles][4];
      find_scores<kMasked>(tiles, step, scores);
#pragma unroll
      for (int pair = 0; pair < 4 * kWarpTiles; ++pair) {
        const int t = pair / 4, i = pair % 4 * 2;
        weights[t][pair % 4] = pack_halves(weight(tiles[t], scores[t][i], 8 * step + i),
                                           weight(tiles[t], scores[t][i + 1], 8 * step + i + 1));
      }
#pragma unroll
      for (int t = 0; t < kWarpTiles; ++t) multiply_add(&outputs[t][kOutputs], weights[t], kTwoOnes, kTwoOnes);
#pragma unroll
      for (int slice = 0; slice < kOutputs / 8; ++slice) {
        unsigned b[4];
        load_operands<true>(b, values_ + 16 * step * ValueLoader::kRowBytes + 32 * slice);
#pragma unroll
        for (int t = 0; t < kWarpTiles; ++t) {
          multiply_add(&outputs[t][8 * slice], weights[t], b[0], b[1]);
          if (16 * slice + 8 < Config::kValueSize) multiply_add(&outputs[t][8 * slice + 4], weights[t], b[2], b[3]);
        }
      }
    }
  }

  int index_;
  int keys_left_;
  float scale_;
  unsigned keys_;
  unsigned values_;
};

__device__ __forceinline__ int middle_of_block(const BlockWork& work) {
  return (2 * work.query_block + 1) * (8 * Config::kWarps / Config::kBlockHeads * kWarpTiles);
}

// The block's ring of key and value tiles.
class KeyValueStream {
 public:
  __device__ __forceinline__ KeyValueStream(const Arguments& args, const BatchItem& item, const BlockWork& work,
                                            unsigned char* memory)
      : keys_(item.matrix<const Narrow>(args.k), args.k.row_stride),
        values_(item.matrix<const Narrow>(args.v), args.v.row_stride),
        memory_(memory),
        count_(args.keys),
        end_(work.end_tile),
        middle_query_(middle_of_block(work)) {}

  __device__ __forceinline__ void fetch(int step, int stage) {
    if (step < end_) {
      const int tile = tile_at(step, middle_query_);
      keys_.fetch(memory_ + stage * kStageBytes, tile, count_);
      values_.fetch(memory_ + stage * kStageBytes + KeyLoader::kTileBytes, tile, count_);
    }
    commit_copies();
  }

  // Waits for the tile of `step`, starts a later one in the stage that has just become free, and returns the keys'
  // address.
  __device__ __forceinline__ unsigned next(int step) {
    unsigned char* current = memory_ + stage_ * kStageBytes;
    if constexpr (kStages == 1 && !Config::kOneTile) __syncthreads();
    keys_.deposit(current);
    values_.deposit(current + KeyLoader::kTileBytes);
    wait_for_copies<kTilesAhead - 1>();
    __syncthreads();
    fetch(step + kTilesAhead, stage_ == 0 ? kStages - 1 : stage_ - 1);
    stage_ = stage_ == kStages - 1 ? 0 : stage_ + 1;
    return __cvta_generic_to_shared(current);
  }

 private:
  KeyLoader keys_;
  ValueLoader values_;
  unsigned char* memory_;
  int count_;
  int end_;
  int middle_query_;
  int stage_ = 0;
};

}  // namespace attention

extern "C" __global__ void __launch_bounds__(attention::kThreads, Config::kMinBlocks)
    attention_mma(const attention::Arguments args) {
  using namespace attention;
  extern __shared__ __align__(16) unsigned char memory[];
  const BlockWork work(args);
  const BatchItem item(args, work.batch + warp_head());
  const int warp = __shfl_sync(kAllLanes, threadIdx.x / 32, 0);
  const int first_query = (work.query_block * Config::kWarps + warp) / Config::kBlockHeads * kWarpTiles * 16;
  KeyValueStream stream(args, BatchItem(args, work.batch), work, memory);
  join_dependent_launch();

  QueryTile tiles[kWarpTiles];
#pragma unroll
  for (int t = 0; t < kWarpTiles; ++t) {
    load_queries(args, item.matrix<const Narrow>(args.q), first_query + 16 * t, tiles[t].queries);
  }
#pragma unroll
  for (int stage = 0; stage < kTilesAhead; ++stage) stream.fetch(work.first_tile + stage, stage);
  float* scratch =
      reinterpret_cast<float*>(memory + kStages * kStageBytes) + warp * kWarpTiles * RelativeTerms::kFloats;
#pragma unroll
  for (int t = 0; kRelative && t < kWarpTiles; ++t) {
    tiles[t].find_relative_terms(args, first_query + 16 * t, scratch + t * RelativeTerms::kFloats);
  }

  const Config::Bias* bias = item.matrix<const Config::Bias>(args.bias);
  Config::Bias next_bias[kScores];
  if constexpr (Config::kHasBias) load_bias(args, bias, first_query, work.first_tile, next_bias);

#pragma unroll 1
  for (int step = work.first_tile; step < work.end_tile; ++step) {
    const int tile = tile_at(step, middle_of_block(work));
    if constexpr (Config::kHasBias) {
#pragma unroll
      for (int i = 0; i < kScores; ++i) tiles[0].bias[i] = next_bias[i];
      if (step + 1 < work.end_tile) load_bias(args, bias, first_query, step + 1, next_bias);
    }
    const KeyTile keys(args, tile, stream.next(step));
    if (first_query < args.queries.value) keys.attend(tiles, step == work.first_tile);
  }

#pragma unroll
  for (int t = 0; t < kWarpTiles; ++t) {
    if (keys_are_split(args)) {
      tiles[t].store_partials(args, work, first_query + 16 * t);
    } else {
      const float sums[2] = {tiles[t].outputs[kOutputs], tiles[t].outputs[kOutputs + 2]};
      store_outputs(args, item.matrix<Narrow>(args.out), first_query + 16 * t, tiles[t].outputs, sums);
    }
  }
}
