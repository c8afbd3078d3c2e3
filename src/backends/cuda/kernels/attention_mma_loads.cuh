// How the mma.sync attention kernel reads global memory, at any alignment.
#pragma once

#include "attention_fragments.cuh"

namespace attention {

constexpr int kThreads = 32 * Config::kWarps;
constexpr bool kAsyncCopies = Config::kArchitecture >= 80 && Config::kAlignment >= 4;

// The 16 queries from `first_query` on, as left operands.
__device__ __forceinline__ void load_queries(const Arguments& args, const Narrow* q, int first_query,
                                             unsigned (&fragments)[kHeadSteps][4]) {
  constexpr int kSize = Config::kHeadSize;
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const int query = min(first_query + fragment_row() + 8 * half, int(args.queries.value) - 1);
    const Narrow* row = q + static_cast<long long>(query) * args.q.row_stride + fragment_column();
#pragma unroll
    for (int block = 0; block < 2 * kHeadSteps; ++block) {
      const Narrow* pair = row + 8 * block;
      const int left = 8 * block + 8 <= kSize ? 2 : kSize - 8 * block - fragment_column();
      unsigned& fragment = fragments[block / 2][block % 2 * 2 + half];
      if constexpr (Config::kAlignment >= 4) {
        fragment = left > 0 ? *reinterpret_cast<const unsigned*>(pair) : 0;
      } else {
        fragment = (left > 0 ? pair[0].bits : 0u) | (left > 1 ? pair[1].bits : 0u) << 16;
      }
    }
  }
}

// The most rows that the block can copy at once, such that each thread's key moves by a constant from pass to pass.
__host__ __device__ constexpr int rows_per_pass(int rows) {
  const bool padded = kRelative && kRowKeys != Config::kGridWidth;
  return !padded || rows % kRowKeys == 0 || kRowKeys % rows == 0 ? rows : rows_per_pass(rows - 1);
}

// Copies tiles of keys or values to shared memory, with zeros for padding. fetch() starts a copy and deposit() ends it:
// without cp.async, the data waits in registers between the two.
template <int kSize>
class TileLoader {
 public:
  // An odd number of 16-byte units, so that ldmatrix meets no bank conflict.
  static constexpr int kRowBytes = 2 * round_up(kSize, 16) + 16;
  static constexpr int kTileBytes = kTileKeys * kRowBytes;

  __device__ __forceinline__ TileLoader(const Narrow* matrix, int row_stride)
      : source_(matrix + static_cast<long long>(key_at(first_slot())) * row_stride + column()),
        stride_bytes_(2 * row_stride) {}

  __device__ __forceinline__ void fetch(unsigned char* target, int tile, int keys) {
    const int first_key = tile * key_at(kTileKeys), keys_left = keys - first_key - key_at(first_slot());
    const Narrow* source = rows_after(source_, first_key);
#pragma unroll
    for (int pass = 0; pass < kPasses; ++pass) {
      const int slot = pass * kPassRows;
      bool wanted = kSize % 16 == 0 || column() < kSize;
      if constexpr (kRowKeys != kRowWidth) wanted &= first_slot() % kRowKeys + slot % kRowKeys < kRowWidth;
      if constexpr (!kRelative || Config::kGridHeight % kTileRows != 0) wanted &= key_at(slot) < keys_left;
      if (takes_part(pass)) copy(pass, place(target, pass), source, wanted);
      source = rows_after(source, key_at(slot + kPassRows) - key_at(slot));
    }
  }

  __device__ __forceinline__ void deposit(unsigned char* target) const {
#pragma unroll
    for (int pass = 0; !kAsyncCopies && pass < kPasses; ++pass) {
      Chunk chunk = chunks_[pass];
      if constexpr (Config::kAlignment == 2) chunk.words[0] |= high_halves_[pass] << 16;
      if (takes_part(pass)) *reinterpret_cast<Chunk*>(place(target, pass)) = chunk;
    }
  }

 private:
  static constexpr int kRowWidth = kRelative ? Config::kGridWidth : kRowKeys;
  static constexpr int kChunkBytes = larger(Config::kAlignment, 4);
  static constexpr int kRowChunks = 2 * round_up(kSize, 16) / kChunkBytes;
  static constexpr int kPassRows = rows_per_pass(kThreads / kRowChunks);
  static constexpr int kPasses = ceil_div(kTileKeys, kPassRows);

  struct alignas(kChunkBytes) Chunk {
    unsigned words[kChunkBytes / 4];
  };

  static __device__ __forceinline__ int column() { return threadIdx.x % kRowChunks * (kChunkBytes / 2); }
  static __device__ __forceinline__ unsigned first_slot() { return threadIdx.x / kRowChunks; }
  static __device__ __forceinline__ int key_at(unsigned slot) { return slot / kRowKeys * kRowWidth + slot % kRowKeys; }

  static __device__ __forceinline__ bool takes_part(int pass) {
    const int rows = smaller(kPassRows, kTileKeys - pass * kPassRows);
    return rows * kRowChunks == kThreads || threadIdx.x < rows * kRowChunks;
  }

  static __device__ __forceinline__ unsigned char* place(unsigned char* target, int pass) {
    return target + (first_slot() * kRowBytes + 2 * column()) + pass * kPassRows * kRowBytes;
  }

  // One instruction, where the compiler would spend four.
  __device__ __forceinline__ const Narrow* rows_after(const Narrow* row, int count) const {
    asm("mad.wide.s32 %0, %1, %2, %0;" : "+l"(row) : "r"(stride_bytes_), "r"(count));
    return row;
  }

  __device__ __forceinline__ void copy(int pass, unsigned char* target, const Narrow* source, bool wanted) {
    if constexpr (kAsyncCopies) {
      const unsigned address = __cvta_generic_to_shared(target);
      if constexpr (kChunkBytes == 16) {
        asm volatile(
            "{ .reg .pred p; setp.eq.b32 p, %2, 0; cp.async.cg.shared.global [%0], [%1], 16, p; }" ::"r"(address),
            "l"(source), "r"(int(wanted)));
      } else {
        asm volatile(
            "{ .reg .pred p; setp.eq.b32 p, %2, 0; cp.async.ca.shared.global [%0], [%1], %3, p; }" ::"r"(address),
            "l"(source), "r"(int(wanted)), "n"(kChunkBytes));
      }
    } else if constexpr (Config::kAlignment == 2) {
      __builtin_assume(__isGlobal(source));
      chunks_[pass].words[0] = wanted ? source[0].bits : 0;
      high_halves_[pass] = wanted && column() + 1 < kSize ? source[1].bits : 0;
    } else {
      __builtin_assume(__isGlobal(source));
      chunks_[pass] = Chunk{};
      if (wanted) chunks_[pass] = *reinterpret_cast<const Chunk*>(source);
    }
  }

  const Narrow* source_;
  int stride_bytes_;
  Chunk chunks_[kPasses];
  unsigned high_halves_[kPasses];  // apart from the low ones, so that nothing waits for the loads before deposit()
};

__device__ __forceinline__ void commit_copies() {
  if constexpr (kAsyncCopies) asm volatile("cp.async.commit_group;" ::: "memory");
}

template <int kPending>
__device__ __forceinline__ void wait_for_copies() {
  if constexpr (kAsyncCopies) asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
}

// The bias of 16 queries and a tile of keys, laid out as their scores. Places past either end hold any number.
__device__ __forceinline__ void load_bias(const Arguments& args, const Config::Bias* bias, int first_query, int tile,
                                          Config::Bias (&values)[kScores]) {
  const int first_key = tile * kTileKeys + fragment_column();
  const Config::Bias* rows[2];
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const long long query = min(first_query + fragment_row() + 8 * half, int(args.queries.value) - 1);
    rows[half] = bias + query * args.bias.row_stride;
  }
  if (args.bias.column_stride == 1) {
    const int keys_left = args.keys - first_key;
#pragma unroll
    for (int i = 0; i < kScores; ++i) {
      values[i] = column_of(i) < keys_left ? (rows[half_of(i)] + first_key)[column_of(i)] : Config::Bias{};
    }
  } else {
#pragma unroll
    for (int i = 0; i < kScores; ++i) {
      const long long key = min(first_key + column_of(i), args.keys - 1);
      values[i] = rows[half_of(i)][key * args.bias.column_stride];
    }
  }
}

}  // namespace attention
