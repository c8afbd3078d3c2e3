// Attention in fp32 arithmetic without tensor cores, for any element types, head sizes, bias and relative positions.
//
// A block of 8 x 16 threads takes 32 queries, and 64 keys at a time; a thread holds 4 x 4 scores. Wide heads pass
// through shared memory in slices, and wide values are dealt out along blockIdx.y.
#pragma once

#include "attention_common.cuh"

namespace attention {

constexpr int kThreads = 128;
constexpr int kBlockQueries = 32;
constexpr int kTileKeys = 64;
constexpr int kHeadSlice = smaller(round_up(Config::kHeadSize, 8), 64);
constexpr int kValueSlice = smaller(round_up(Config::kValueSize, 16), 64);
constexpr int kThreadColumns = kValueSlice / 16;
constexpr int kTermsStride = kRelative ? Config::kGridHeight + Config::kGridWidth : 0;

// Rows of an odd number of 16-byte units are free of bank conflicts.
struct alignas(16) SharedTiles {
  float queries[kBlockQueries][kHeadSlice + 4];
  float keys[kTileKeys][kHeadSlice + 4];
  float values[kTileKeys][kValueSlice];
  float weights[kBlockQueries][kTileKeys + 4];
};
static_assert(sizeof(SharedTiles) + kBlockQueries * kTermsStride * 4 <= Config::kSharedBytes);

__device__ __forceinline__ int thread_query(int i) { return threadIdx.x / 16 * 4 + i; }
__device__ __forceinline__ int thread_key(int j) { return threadIdx.x % 16 + 16 * j; }

// Copies the top left of a matrix that has `rows` x `columns` left in it, with zeros beyond those.
template <int kColumns, int kRows, int kStride, typename Element>
__device__ __forceinline__ void load_slice(float (&target)[kRows][kStride], const Element* source, long long row_stride,
                                           int rows, int columns) {
#pragma unroll 8
  for (int pass = 0; pass < kRows * kColumns / kThreads; ++pass) {
    const int i = pass * kThreads + threadIdx.x, row = i / kColumns, column = i % kColumns;
    target[row][column] = row < rows && column < columns ? to_float(source[row * row_stride + column]) : 0.0f;
  }
}

struct QueryBlock {
  const Config::Query* data;
  int row_stride;
  int count;

  // The products of the block's queries with up to 64 rows of a matrix: keys, or a table.
  template <typename Element>
  __device__ __forceinline__ void multiply(SharedTiles& shared, const Element* rows, long long stride, int row_count,
                                           float (&products)[4][4]) const {
#pragma unroll 1
    for (int first = 0; first < Config::kHeadSize; first += kHeadSlice) {
      const int columns = Config::kHeadSize - first;
      __syncthreads();
      if (Config::kHeadSize > kHeadSlice)
        load_slice<kHeadSlice>(shared.queries, data + first, row_stride, count, columns);
      load_slice<kHeadSlice>(shared.keys, rows + first, stride, row_count, columns);
      __syncthreads();
#pragma unroll 2
      for (int d = 0; d < kHeadSlice; d += 4) {
#pragma unroll
        for (int n = 0; n < 16; ++n) {
          const float4 a = *reinterpret_cast<const float4*>(&shared.queries[thread_query(n / 4)][d]);
          const float4 b = *reinterpret_cast<const float4*>(&shared.keys[thread_key(n % 4)][d]);
          float& sum = products[n / 4][n % 4];
          sum = fmaf(a.w, b.w, fmaf(a.z, b.z, fmaf(a.y, b.y, fmaf(a.x, b.x, sum))));
        }
      }
    }
  }
};

// Leaves in terms[query][key's column, or the grid's width + key's row] the products with the two tables.
// The tables are one matrix: the width's rows, then the height's.
__device__ __forceinline__ void find_relative_terms(SharedTiles& shared, const QueryBlock& block, int first_query,
                                                    const float* tables, float* terms) {
  constexpr int kWidth = larger(Config::kGridWidth, 1), kHeight = Config::kGridHeight;
  constexpr int kWidthRows = 2 * kWidth - 1, kRows = kWidthRows + 2 * kHeight - 1;
#pragma unroll 1
  for (int first = 0; first < kRows; first += kTileKeys) {
    float products[4][4] = {};
    block.multiply(shared, tables + first * Config::kHeadSize, Config::kHeadSize, kRows - first, products);
#pragma unroll
    for (int n = 0; n < 16; ++n) {
      const int query = min(first_query + thread_query(n / 4), kHeight * kWidth - 1), row = first + thread_key(n % 4);
      const bool across = row < kWidthRows;
      const int key = across ? query % kWidth + kWidth - 1 - row : query / kWidth + kHeight - 1 - (row - kWidthRows);
      if (key >= 0 && key < (across ? kWidth : kHeight)) {
        terms[thread_query(n / 4) * kTermsStride + (across ? 0 : kWidth) + key] = products[n / 4][n % 4];
      }
    }
  }
}

// Reduces over the 16 threads that share a query.
template <typename Operation>
__device__ __forceinline__ float reduce_row(float x, Operation operation) {
#pragma unroll
  for (int step = 1; step < 16; step *= 2) x = operation(x, __shfl_xor_sync(kAllLanes, x, step));
  return x;
}

struct QueryState {
  float maximum = kLowest;
  float sum = 0.0f;  // of this thread's keys
  float outputs[kThreadColumns] = {};

  __device__ __forceinline__ void weigh(const float (&scores)[4], float* weights) {
    const float highest = fmaxf(fmaxf(fmaxf(scores[0], scores[1]), fmaxf(scores[2], scores[3])), maximum);
    const float raised = reduce_row(highest, [](float a, float b) { return fmaxf(a, b); });
    const float factor = exp_of_difference(maximum, raised);
    maximum = raised;
    sum *= factor;
#pragma unroll
    for (float& output : outputs) output *= factor;
#pragma unroll
    for (int j = 0; j < 4; ++j) sum += weights[thread_key(j)] = exp_of_difference(scores[j], maximum);
  }
};

__device__ __forceinline__ void add_values(const SharedTiles& shared, QueryState (&states)[4]) {
#pragma unroll 2
  for (int key = 0; key < kTileKeys; key += 4) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const float4 w = *reinterpret_cast<const float4*>(&shared.weights[thread_query(i)][key]);
#pragma unroll
      for (int j = 0; j < kThreadColumns; ++j) {
        const float* v = &shared.values[key][threadIdx.x % 16 * kThreadColumns + j];
        float& sum = states[i].outputs[j];
        sum = fmaf(w.y, v[kValueSlice], fmaf(w.x, v[0], sum));
        sum = fmaf(w.w, v[3 * kValueSlice], fmaf(w.z, v[2 * kValueSlice], sum));
      }
    }
  }
}

__device__ __forceinline__ void store_query(const Arguments& args, const BlockWork& work, const BatchItem& item,
                                            long long query, const QueryState& state) {
  const float sum = reduce_row(state.sum, [](float a, float b) { return a + b; });
  if (query >= args.queries.value) return;
#pragma unroll
  for (int j = 0; j < kThreadColumns; ++j) {
    const int column = blockIdx.y * kValueSlice + threadIdx.x % 16 * kThreadColumns + j;
    if (keys_are_split(args)) {
      float* partial = work.partial(args, 0, query);
      if (column < kPartialFloats - 4) partial[column] = state.outputs[j];
      if (column == 0) *reinterpret_cast<float2*>(partial + kPartialFloats - 4) = {state.maximum, sum};
    } else if (column < Config::kValueSize) {
      store_as(item.matrix<Config::Output>(args.out) + query * args.out.row_stride + column,
               args.keys > 0 ? state.outputs[j] / sum : 0.0f);
    }
  }
}

}  // namespace attention

extern "C" __global__ void __launch_bounds__(attention::kThreads) attention_plain(const attention::Arguments args) {
  using namespace attention;
  extern __shared__ __align__(16) unsigned char memory[];
  SharedTiles& shared = *reinterpret_cast<SharedTiles*>(memory);
  float* terms = reinterpret_cast<float*>(memory + sizeof(SharedTiles));
  const BlockWork work(args);
  const BatchItem item(args, work.batch);
  const int first_query = work.query_block * kBlockQueries, first_column = blockIdx.y * kValueSlice;
  const QueryBlock block{
      item.matrix<const Config::Query>(args.q) + static_cast<long long>(first_query) * args.q.row_stride,
      args.q.row_stride, int(args.queries.value) - first_query};
  join_dependent_launch();

  if (Config::kHeadSize <= kHeadSlice) {
    load_slice<kHeadSlice>(shared.queries, block.data, block.row_stride, block.count, Config::kHeadSize);
  }
  if constexpr (kRelative)
    find_relative_terms(shared, block, first_query, static_cast<const float*>(args.tables), terms);

  QueryState states[4];
#pragma unroll 1
  for (int tile = work.first_tile; tile < work.end_tile; ++tile) {
    const long long first_key = tile * kTileKeys;
    const int keys_left = args.keys - first_key;
    float scores[4][4] = {};
    block.multiply(shared, item.matrix<const Config::Key>(args.k) + first_key * args.k.row_stride, args.k.row_stride,
                   keys_left, scores);
    load_slice<kValueSlice>(shared.values,
                            item.matrix<const Config::Value>(args.v) + first_key * args.v.row_stride + first_column,
                            args.v.row_stride, keys_left, Config::kValueSize - first_column);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        const int key = min(tile * kTileKeys + thread_key(j), args.keys - 1);
        float score = scores[i][j] * args.scale;
        if constexpr (kRelative) {
          constexpr int kWidth = larger(Config::kGridWidth, 1);
          const float* row = terms + thread_query(i) * kTermsStride;
          score += row[key % kWidth] + row[kWidth + key / kWidth];
        }
        if constexpr (Config::kHasBias) {
          const long long query = first_query + min(thread_query(i), block.count - 1);
          score += to_float(item.matrix<const Config::Bias>(
              args.bias)[query * args.bias.row_stride + static_cast<long long>(key) * args.bias.column_stride]);
        }
        scores[i][j] = thread_key(j) < keys_left ? score : minus_infinity();
      }
      states[i].weigh(scores[i], shared.weights[thread_query(i)]);
    }
    __syncthreads();
    add_values(shared, states);
  }
#pragma unroll
  for (int i = 0; i < 4; ++i) store_query(args, work, item, first_query + thread_query(i), states[i]);
}
