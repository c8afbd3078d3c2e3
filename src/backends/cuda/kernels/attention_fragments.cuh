// The parts of attention that work on tensor-core fragments, the same for mma.sync and wgmma.
//
// A warp holds 16 queries. Of each block of 8 columns, a thread holds columns 2 (lane % 4) and the next, for rows
// lane / 4 ("half" 0) and lane / 4 + 8 (half 1). So value 4 block + 2 half + e of its array is column e of its pair.
//
// With relative positions a tile of keys is whole rows of the grid, each padded to a multiple of 8. A thread then meets
// the same grid columns in every row, and keeps their terms in registers. Padding has the term -inf.
#pragma once

#include "attention_common.cuh"
#include "tensor_core_type.cuh"

namespace attention {

// The type of all four operands.
using Narrow = Config::Query;

constexpr int kTileKeys = Config::kTileKeys;
constexpr int kScores = kTileKeys / 2;  // in each thread
constexpr int kKeySteps = kTileKeys / 16;
constexpr int kHeadSteps = ceil_div(Config::kHeadSize, 16);
constexpr int kOutputs = round_up(Config::kValueSize, 16) / 2;  // in each thread

constexpr int kRowKeys = kRelative ? round_up(Config::kGridWidth, 8) : kTileKeys;
constexpr int kTileRows = kTileKeys / kRowKeys;
constexpr int kRowScores = kRowKeys / 2;
constexpr int kGridTiles = ceil_div(Config::kGridHeight, kTileRows);
static_assert(kTileKeys % 16 == 0 && kTileKeys % kRowKeys == 0);

__device__ __forceinline__ int fragment_row() { return threadIdx.x % 32 / 4; }
__device__ __forceinline__ int fragment_column() { return threadIdx.x % 4 * 2; }
__host__ __device__ constexpr int half_of(int value) { return value / 2 % 2; }
__host__ __device__ constexpr int column_of(int value) { return value / 4 * 8 + value % 2; }

__device__ __forceinline__ float row_maximum(float x) {
  x = fmaxf(x, __shfl_xor_sync(kAllLanes, x, 1));
  return fmaxf(x, __shfl_xor_sync(kAllLanes, x, 2));
}

__device__ __forceinline__ float row_sum(float x) {
  x += __shfl_xor_sync(kAllLanes, x, 1);
  return x + __shfl_xor_sync(kAllLanes, x, 2);
}

__device__ __forceinline__ unsigned pack_halves(float low, float high) {
  unsigned packed;
  if constexpr (Config::kArchitecture >= 80) {
    asm("cvt.rn." PLIANT_MMA_TYPE "x2.f32 %0, %2, %1;" : "=r"(packed) : "f"(low), "f"(high));
  } else {
    asm("{ .reg .f16 a, b; cvt.rn.f16.f32 a, %1; cvt.rn.f16.f32 b, %2; mov.b32 %0, {a, b}; }"
        : "=r"(packed)
        : "f"(low), "f"(high));
  }
  return packed;
}

// d[0..3] += a b, for a of 16 x 16 and b of 16 x 8.
__device__ __forceinline__ void multiply_add(float* d, const unsigned (&a)[4], unsigned b0, unsigned b1) {
  if constexpr (Config::kArchitecture >= 80) {
    asm("mma.sync.aligned.m16n8k16.row.col." PLIANT_MMA_TYPES
        ".f32 "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
  } else {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%8}, {%0, %1, %2, %3};"
        "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%6, %7}, {%9}, {%0, %1, %2, %3};"
        : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
  }
}

// Reads 16 rows by 16 columns as one left operand or two right ones. Each lane gives the address of one 16-byte piece.
template <bool kTranspose>
__device__ __forceinline__ void load_operands(unsigned (&b)[4], unsigned address) {
  if constexpr (kTranspose) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(b[0]), "=r"(b[1]), "=r"(b[2]), "=r"(b[3])
                 : "r"(address));
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(b[0]), "=r"(b[1]), "=r"(b[2]), "=r"(b[3])
                 : "r"(address));
  }
}

// Predicated stores. Left to itself, the compiler branches round each one and works out its address anew.
__device__ __forceinline__ void store_shared_if(bool wanted, unsigned address, float value) {
  asm volatile("{ .reg .pred p; setp.ne.b32 p, %0, 0; @p st.shared.f32 [%1], %2; }" ::"r"(int(wanted)), "r"(address),
               "f"(value)
               : "memory");
}

__device__ __forceinline__ void store_global_if(bool wanted, void* address, unsigned low, unsigned high) {
  asm volatile("{ .reg .pred p; setp.ne.b32 p, %0, 0; @p st.global.v2.b32 [%1], {%2, %3}; }" ::"r"(int(wanted)),
               "l"(address), "r"(low), "r"(high));
}

template <int kCount>
__device__ __forceinline__ void scale_rows(float (&values)[kCount], const float (&factors)[2]) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) values[i] *= factors[half_of(i)];
}

// The relative-position terms of 16 queries, in the units of q.k (the host divides the tables by the scale).
// Products with a table are indexed by distance. They pass through shared memory to be indexed by key instead.
struct RelativeTerms {
  static constexpr int kStride = round_up(larger(kGridTiles * kTileRows, kRowKeys), 8) + 4;
  static constexpr int kFloats = kRelative ? 16 * kStride : 0;

  float* scratch;             // this thread's first row: column terms at first, then row terms for good
  float columns[kRowScores];  // laid out as the scores of one grid row

  __device__ __forceinline__ void attach(float* warp_scratch) { scratch = warp_scratch + fragment_row() * kStride; }

  // `products` holds q times a table's rows from `first` on, for queries at `positions` of an axis of kExtent.
  template <int kExtent, int kCount>
  __device__ __forceinline__ void scatter(const float (&products)[kCount], int first, const int (&positions)[2]) {
    constexpr bool kWholeTable = kCount > 4;  // then `first` is 0, and most columns can miss on one side only
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int first_key = positions[half] + (kExtent - 1) - first - fragment_column();
      const unsigned address = __cvta_generic_to_shared(scratch) + 4 * (half * 8 * kStride + first_key);
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        const int column = column_of(i);
        if (half_of(i) != half || column >= 2 * kExtent - 1) continue;
        const bool not_below = (kWholeTable && column + 6 < kExtent) || first_key >= column;
        const bool not_above = (kWholeTable && column >= kExtent - 1) || first_key < column + kExtent;
        store_shared_if(not_below && not_above, address - 4 * column, products[i]);
      }
    }
  }

  __device__ __forceinline__ void keep_columns() {
    __syncwarp();
#pragma unroll
    for (int i = 0; i < kRowScores; ++i) {
      const int column = fragment_column() + column_of(i);
      const bool inside = column_of(i) + 6 < Config::kGridWidth || column < Config::kGridWidth;
      columns[i] = inside ? scratch[half_of(i) * 8 * kStride + column] : minus_infinity();
    }
    __syncwarp();
  }

  __device__ __forceinline__ void keep_rows() {
#pragma unroll
    for (int row = Config::kGridHeight; row < kGridTiles * kTileRows; ++row) {
      if (threadIdx.x % 4 < 2) scratch[threadIdx.x % 4 * 8 * kStride + row] = minus_infinity();
    }
    __syncwarp();
  }

  __device__ __forceinline__ float row(int tile, int row_in_tile, int half) const {
    return scratch[half * 8 * kStride + tile * kTileRows + row_in_tile];
  }
};

// The tile of keys to take at `step`, for queries about `query`. On a grid they begin with their own neighbourhood,
// where the highest scores tend to be, so that the softmax seldom has to raise its reference.
__device__ __forceinline__ int tile_at(int step, unsigned query) {
  if constexpr (!kRelative) return step;
  const int tile = step + min(query / larger(kTileRows * Config::kGridWidth, 1), kGridTiles - 1);
  return tile < kGridTiles ? tile : tile - kGridTiles;
}

// Where this thread's two queries lie on the grid. Queries past the end take the last one's place.
struct GridPositions {
  int rows[2];
  int columns[2];

  __device__ __forceinline__ explicit GridPositions(int first_query) {
    constexpr unsigned kWidth = larger(Config::kGridWidth, 1);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const unsigned query = min(first_query + fragment_row() + 8 * half, Config::kGridHeight * Config::kGridWidth - 1);
      rows[half] = query / kWidth;
      columns[half] = query % kWidth;
    }
  }
};

// Normalises and stores the outputs of the 16 queries from `first_query` on.
__device__ __forceinline__ void store_outputs(const Arguments& args, Narrow* out, int first_query, const float* outputs,
                                              const float (&sums)[2]) {
  constexpr int kSize = Config::kValueSize;
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const int query = first_query + fragment_row() + 8 * half;
    const bool inside = query < args.queries.value;
    float inverse;
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(inverse) : "f"(sums[half]));
    Narrow* row = out + static_cast<long long>(query) * args.out.row_stride;
#pragma unroll
    for (int step = 0; step < kOutputs / 8; ++step) {
      const int i = 8 * step + 2 * half;
      const unsigned pairs[2] = {pack_halves(outputs[i] * inverse, outputs[i + 1] * inverse),
                                 pack_halves(outputs[i + 4] * inverse, outputs[i + 5] * inverse)};
      if constexpr (Config::kAlignment >= 8) {
        // Neighbours trade pairs, so that four lanes fill a 32-byte sector with one store.
        const bool odd = threadIdx.x % 2;
        const unsigned traded = __shfl_xor_sync(kAllLanes, odd ? pairs[0] : pairs[1], 1);
        const int column = fragment_column() + (odd ? 6 : 0);
        store_global_if(inside && (kSize % 16 == 0 || 16 * step + column < kSize), row + column + 16 * step,
                        odd ? traded : pairs[0], odd ? pairs[1] : traded);
      } else {
#pragma unroll
        for (int block = 0; block < 2; ++block) {
          const int column = 16 * step + 8 * block + fragment_column();
          if constexpr (Config::kAlignment == 4) {
            if (inside && column < kSize) *reinterpret_cast<unsigned*>(row + column) = pairs[block];
          } else {
            if (inside && column < kSize) row[column].bits = pairs[block];
            if (inside && column + 1 < kSize) row[column + 1].bits = pairs[block] >> 16;
          }
        }
      }
    }
  }
}

}  // namespace attention
