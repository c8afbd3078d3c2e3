// Hands the sums of a tile to the epilogue, in runs of 8 channels.
//
// wgmma gives a thread two neighbouring columns out of every eight. The weights are packed with their columns
// shuffled so that a thread's eight out of every 32 are neighbours in the output. No exchange between threads is
// needed.
#pragma once

#include "gemm_arguments.cuh"
#include "hopper.cuh"

namespace hopper {

// The run in the 32 columns numbered `group`, of the thread's upper (0) or lower (1) row.
template <int kCount>
__device__ __forceinline__ void take_run(const float (&sums)[kCount], int group, int half, float (&run)[8]) {
#pragma unroll
  for (int i = 0; i < 8; ++i) run[i] = sums[16 * group + 4 * (i / 2) + 2 * half + i % 2];
}

template <typename Value>
__device__ __forceinline__ Value from_lane(const Value& value, int lane) {
  constexpr int kWords = (sizeof(Value) + 3) / 4;
  if constexpr (__is_empty(Value)) return value;
  unsigned words[kWords] = {};
  memcpy(words, &value, sizeof(Value));
#pragma unroll
  for (int i = 0; i < kWords; ++i) words[i] = __shfl_sync(0xffffffff, words[i], lane);
  Value result;
  memcpy(&result, words, sizeof(Value));
  return result;
}

// The output row of a position, or -1 if it has none.
__device__ __forceinline__ int output_row(const GemmArguments& args, int position) {
  int row = position;
  if (args.taps > 1) {
    const int line = quotient(position, args.pitch), x = position - line * args.pitch.value;
    const int image = quotient(line, args.lines), y = line - image * args.lines.value;
    if (x >= args.output_width || y >= args.output_height) return -1;
    row = (image * args.output_height + y) * args.output_width + x;
  }
  return row < args.rows ? row : -1;
}

// Writes a warp's share of a tile. The epilogue's operands are requested before the products begin, as many as fit in
// `kSpareRegisters`, and the others as registers come free.
template <int kRowBlocks, int kColumns, int kSpareRegisters, typename Epilogue>
struct TileWriter {
  static constexpr int kRows = 2 * kRowBlocks;
  static constexpr int kRuns = kRows * kColumns / 32;
  static constexpr int kFitting = kSpareRegisters * 4 / int(sizeof(typename Epilogue::Element));
  static constexpr int kAhead = kFitting < 1 ? 1 : kFitting < kRuns ? kFitting : kRuns;

  int rows[kRows];  // -1 where there is no output
  int first_column, columns;
  typename Epilogue::Column lane_column;  // lane i holds the tile's run i
  typename Epilogue::Element elements[kRuns];

  // `rows` must be set.
  __device__ __forceinline__ void begin(const Epilogue& epilogue, int tile_column, int output_columns) {
    const int lane = threadIdx.x % 32;
    columns = output_columns;
    first_column = tile_column + lane % 4 * 8;
    lane_column = epilogue.load_column(within(tile_column + lane * 8 % kColumns));
#pragma unroll
    for (int run = 0; run < kAhead; ++run) request(epilogue, run);
  }

  __device__ __forceinline__ void finish(const Epilogue& epilogue, const float (&sums)[kRowBlocks][kColumns / 2]) {
    // Each run frees eight registers, so the requests can run further and further ahead.
    constexpr int kPace = sizeof(typename Epilogue::Element) <= 16 ? 2 : 1;
#pragma unroll
    for (int group = 0; group < kColumns / 32; ++group) {
      const auto column_operands = from_lane(lane_column, 4 * group + threadIdx.x % 4);
      const int column = first_column + 32 * group;
#pragma unroll
      for (int i = 0; i < kRows; ++i) {
        const int run = group * kRows + i;
        float values[8];
        take_run(sums[i / 2], group, i % 2, values);
        if (rows[i] >= 0 && column < columns) epilogue.store(rows[i], column, values, column_operands, elements[run]);
#pragma unroll
        for (int next = kAhead + kPace * run; next < kAhead + kPace * (run + 1); ++next) {
          if (next < kRuns) request(epilogue, next);
        }
      }
    }
  }

 private:
  __device__ __forceinline__ int within(int column) const { return column < columns ? column : 0; }

  __device__ __forceinline__ void request(const Epilogue& epilogue, int run) {
    elements[run] = epilogue.load(max(rows[run % kRows], 0), within(first_column + run / kRows * 32));
  }
};

// Adds up a tile whose depth is shared among the blocks of a cluster, always in the order of their ranks.
// One run of one warp is a "piece". The pieces are dealt out to the blocks, and each block writes its own.
template <int kWarps, int kColumns, typename Epilogue>
struct SplitTileWriter {
  static constexpr int kRuns = kColumns / 16;
  static constexpr int kPieces = kWarps * kRuns;
  static constexpr int kPieceBytes = 32 * 8 * 4;
  static constexpr int kRounds = kRuns / 2;  // the most pieces that one warp can be dealt

  int rows[kRounds], columns[kRounds];
  typename Epilogue::Column column_operands[kRounds];
  typename Epilogue::Element elements[kRounds];

  static __device__ __forceinline__ int expected_bytes(const Divisor& splits) {
    return quotient(kPieces - cluster_rank() + splits.value - 1, splits) * (splits.value - 1) * kPieceBytes;
  }

  __device__ __forceinline__ void begin(const Epilogue& epilogue, const GemmArguments& args, int warp,
                                        int tile_position, int tile_column) {
    const int lane = threadIdx.x % 32;
#pragma unroll
    for (int round = 0; round < kRounds; ++round) {
      const int piece = (round * kWarps + warp) * args.splits.value + cluster_rank();
      const int run = piece / kWarps;
      rows[round] = output_row(args, tile_position + piece % kWarps * 16 + run % 2 * 8 + lane / 4);
      columns[round] = tile_column + run / 2 * 32 + lane % 4 * 8;
      if (piece >= kPieces || columns[round] >= args.columns) rows[round] = -1;
      if (rows[round] >= 0) {
        column_operands[round] = epilogue.load_column(columns[round]);
        elements[round] = epilogue.load(rows[round], columns[round]);
      }
    }
  }

  // `inbox` must be free in every block of the cluster. Every calling thread arrives on `barrier`.
  __device__ __forceinline__ void finish(const Epilogue& epilogue, const Divisor& splits, int warp, unsigned inbox,
                                         unsigned barrier, const float (&sums)[kColumns / 2]) {
    inbox += threadIdx.x % 32 * 16;
#pragma unroll
    for (int run = 0; run < kRuns; ++run) {
      const int piece = run * kWarps + warp;
      const int first = quotient(piece, splits) * splits.value, owner = piece - first;
      const unsigned slot = inbox + (first + cluster_rank()) * kPieceBytes;
      float v[8];
      take_run(sums, run / 2, run % 2, v);
      if (owner == cluster_rank()) {  // The network between blocks is far slower than a plain store.
        auto* own = static_cast<float4*>(__cvta_shared_to_generic(slot));
        own[0] = {v[0], v[1], v[2], v[3]}, own[kPieceBytes / 32] = {v[4], v[5], v[6], v[7]};
      } else {
        const unsigned target = address_in_block(slot, owner), counter = address_in_block(barrier, owner);
        send_to_block(target, counter, v[0], v[1], v[2], v[3]);
        send_to_block(target + kPieceBytes / 2, counter, v[4], v[5], v[6], v[7]);
      }
    }
    if (warp == 0 && threadIdx.x % 32 == 0) {
      mbarrier_arrive_expecting(barrier, expected_bytes(splits));
    } else {
      mbarrier_arrive(barrier);
    }
    mbarrier_wait(barrier, 0);
#pragma unroll
    for (int round = 0; round < kRounds; ++round) {
      if (rows[round] < 0) continue;
      const auto* part = static_cast<const float4*>(
          __cvta_shared_to_generic(inbox + (round * kWarps + warp) * splits.value * kPieceBytes));
      float total[8] = {};
#pragma unroll 2
      for (int rank = 0; rank < splits.value; ++rank, part += kPieceBytes / 16) {
        const float4 low = part[0], high = part[kPieceBytes / 32];
        const float values[8] = {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
#pragma unroll
        for (int i = 0; i < 8; ++i) total[i] += values[i];
      }
      epilogue.store(rows[round], columns[round], total, column_operands[round], elements[round]);
    }
  }
};

}  // namespace hopper
