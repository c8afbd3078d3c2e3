// 16-bit products with few rows or little work, on tensor cores, straight from global memory.
//
// A warp sums a tile of 16 rows and 32 columns. A sum does not care about the order of its terms, so each lane takes
// eight neighbours along the depth with one load, and calls them whatever the mma wants from that lane. The columns are
// dealt out so that each lane ends with eight neighbours too, as the epilogue needs.
#pragma once

#include "direct.cuh"
#include "tensor_core_type.cuh"

namespace generated {

#ifdef PLIANT_BFLOAT
using Narrow = BFloat;
#else
using Narrow = Half;
#endif

// Eight elements along the depth, of which the first `count` exist.
template <typename Format, Reading kReading>
PLIANT_INLINE Pack<Format, 8> read_depth(char* bytes, Int64 position, int stride, int count) {
  const Array<Format> start{bytes + position * Format::kBytes};
  Pack<Format, 8> pack;
  if constexpr (kReading == kAlongDepth) {
    pack.load(start, 0, count > 0);
  } else {
    Pack<Format, 1> each[8];
#pragma unroll
    for (int i = 0; i < 8; ++i) each[i].load(start, i * stride, i < count);
#pragma unroll
    for (int i = 0; i < pack.kWords; ++i) {
      pack.words[i] =
          Format::kBytes == 4 ? each[i].words[0] : each[2 * i % 8].words[0] | each[(2 * i + 1) % 8].words[0] << 16;
    }
  }
  return pack;
}

// Adds 32 steps of depth to two columns of the lane's upper and lower row.
PLIANT_INLINE void multiply(const Pack<Narrow, 8> (&a)[2], const Pack<Narrow, 8>& b, float* upper, float* lower) {
#if __CUDA_ARCH__ >= 800
#pragma unroll
  for (int i = 0; i < 4; i += 2) {
    asm("mma.sync.aligned.m16n8k16.row.col." PLIANT_MMA_TYPES
        ".f32 "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(upper[0]), "+f"(upper[1]), "+f"(lower[0]), "+f"(lower[1])
        : "r"(a[0].words[i]), "r"(a[1].words[i]), "r"(a[0].words[i + 1]), "r"(a[1].words[i + 1]), "r"(b.words[i]),
          "r"(b.words[i + 1]));
  }
#else
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
        : "+f"(upper[0]), "+f"(upper[1]), "+f"(lower[0]), "+f"(lower[1])
        : "r"(a[0].words[i]), "r"(a[1].words[i]), "r"(b.words[i]));
  }
#endif
}

#if __CUDA_ARCH__ >= 800
// The same for a `b` in fp32. A 16-bit number is exact in TF32, and a single is nearly the sum of two of them.
PLIANT_INLINE void multiply(const Pack<Narrow, 8> (&a)[2], const Pack<Single, 8>& b, float* upper, float* lower) {
  const auto add = [&](int i, unsigned first, unsigned second) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, "
        "%3};"
        : "+f"(upper[0]), "+f"(upper[1]), "+f"(lower[0]), "+f"(lower[1])
        : "r"(__float_as_uint(a[0][i])), "r"(__float_as_uint(a[1][i])), "r"(__float_as_uint(a[0][i + 1])),
          "r"(__float_as_uint(a[1][i + 1])), "r"(first), "r"(second));
  };
  const auto head = [&](int i) { return b.words[i] & 0xffffe000; };
  const auto tail = [&](int i) { return __float_as_uint(b[i] - __uint_as_float(head(i))); };
#pragma unroll
  for (int i = 0; i < 8; i += 2) {
    add(i, head(i), head(i + 1));
    add(i, tail(i), tail(i + 1));
  }
}
#endif

// Warp 0 gets the upper rows' totals in sums[0], and warp 1 the lower rows'.
template <int kWarps>
PLIANT_INLINE void add_across_warps(float (&sums)[2][8]) {
  __shared__ float4 parts[kWarps][4][32];
  const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const float* four = sums[i / 2] + i % 2 * 4;
    parts[warp][i][lane] = {four[0], four[1], four[2], four[3]};
  }
  __syncthreads();
  if (warp >= 2) return;
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    float4 total = parts[0][2 * warp + i][lane];
#pragma unroll
    for (int other = 1; other < kWarps; ++other) {
      const float4 part = parts[other][2 * warp + i][lane];
      total = {total.x + part.x, total.y + part.y, total.z + part.z, total.w + part.w};
    }
    float* four = sums[0] + 4 * i;
    four[0] = total.x, four[1] = total.y, four[2] = total.z, four[3] = total.w;
  }
}

// Either the kSplit warps of a block share one tile's depth, or, if that is 1, each warp has a tile of its own.
// A lane has kLoads loads of each row and column in flight. With kConstant, b's first ones precede the wait.
template <typename B, Reading kReadA, Reading kReadB, int kSplit, int kLoads, bool kConstant, typename Epilogue>
PLIANT_INLINE void few_rows_product(const ProductArguments& args, const Epilogue& epilogue) {
  let_next_kernel_start();
  const int warp = threadIdx.x / 32, group = threadIdx.x % 32 / 4, member = threadIdx.x % 4;
  const unsigned tile = kSplit > 1 ? blockIdx.x : blockIdx.x * (kDirectThreads / 32) + warp;
  const unsigned across = (args.columns + 31u) / 32, down = (args.rows + 15u) / 16, matrix = tile / across / down;
  const int first_column = tile % across * 32, row = tile / across % down * 16 + group;
  // A warp past the end has no rows and no columns.
  const bool exists = Int64(matrix) * args.rows < args.all_rows;
  const int rows = exists ? args.rows : 0, columns = exists ? args.columns : 0;
  const MatrixStarts starts = find_matrix(args, matrix);

  constexpr int kStep = 32 * kSplit;
  int k = (kSplit > 1 ? warp * 32 : 0) + member * 8;
  Pack<B, 8> b[kLoads][4];
  const auto load_b = [&] {
#pragma unroll
    for (int i = 0; i < kLoads; ++i) {
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        const int column = first_column + group / 2 * 8 + 2 * j + group % 2, at = k + i * kStep;
        const Int64 step = kReadB == kAlongDepth ? 1 : args.b_depth_stride;
        b[i][j] = read_depth<B, kReadB>(args.b, starts.b + column * args.b_column_stride + at * step, step,
                                        column < columns ? args.depth - at : 0);
      }
    }
  };
  if constexpr (kConstant) load_b();
  wait_for_previous_kernel();
  if constexpr (!kConstant) load_b();

  constexpr int kStores = kSplit > 1 ? 1 : 2;
  const int column = first_column + member * 8;
  int output_rows[kStores];  // -1 where there is no output
  typename Epilogue::Element elements[kStores];
  const auto column_operands = epilogue.load_column(column < columns ? column : 0);
#pragma unroll
  for (int i = 0; i < kStores; ++i) {
    const int half = kSplit > 1 ? warp : i;
    const bool stores = half < 2 && row + 8 * half < rows && column < columns;
    output_rows[i] = stores ? int(matrix) * args.rows + row + 8 * half : -1;
    if (stores) elements[i] = epilogue.load(output_rows[i], column);
  }

  float sums[2][8] = {};
  while (true) {
    Pack<Narrow, 8> a[kLoads][2];
#pragma unroll
    for (int i = 0; i < kLoads; ++i) {
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const int at = k + i * kStep;
        const Int64 step = kReadA == kAlongDepth ? 1 : args.a_depth_stride;
        a[i][half] = read_depth<Narrow, kReadA>(args.a, starts.a + (row + 8 * half) * args.a_row_stride + at * step,
                                                step, row + 8 * half < rows ? args.depth - at : 0);
      }
    }
#pragma unroll
    for (int i = 0; i < kLoads; ++i) {
#pragma unroll
      for (int j = 0; j < 4; ++j) multiply(a[i], b[i][j], sums[0] + 2 * j, sums[1] + 2 * j);
    }
    k += kLoads * kStep;
    if (k - member * 8 >= args.depth) break;
    load_b();
  }

  if constexpr (kSplit > 1) add_across_warps<kSplit>(sums);
#pragma unroll
  for (int i = 0; i < kStores; ++i) {
    if (output_rows[i] >= 0) epilogue.store(output_rows[i], column, sums[i], column_operands, elements[i]);
  }
}

}  // namespace generated
