// What all attention kernels share: addressing, number formats and the order of keys.
// The source that includes a kernel first defines `struct Config` with the constants of that variant.
#pragma once

#include "attention_arguments.cuh"
#include "common.cuh"

namespace attention {

using common::quick_exp2;

constexpr unsigned kAllLanes = 0xffffffff;
constexpr float kLog2e = 1.4426950408889634f;
constexpr float kLowest = -3.4028234664e38f;

struct Half {
  unsigned short bits;
};

struct BFloat16 {
  unsigned short bits;
};

__host__ __device__ constexpr int ceil_div(int a, int b) { return (a + b - 1) / b; }
__host__ __device__ constexpr int round_up(int a, int b) { return ceil_div(a, b) * b; }
__host__ __device__ constexpr int larger(int a, int b) { return a > b ? a : b; }
__host__ __device__ constexpr int smaller(int a, int b) { return a < b ? a : b; }
__host__ __device__ constexpr int power_of_two_from(int n) { return n <= 1 ? 1 : 2 * power_of_two_from((n + 1) / 2); }

constexpr bool kRelative = Config::kGridHeight > 0;
constexpr int kPartialFloats = round_up(Config::kValueSize, 4) + 4;

__device__ __forceinline__ float minus_infinity() { return __uint_as_float(0xff800000); }

// Subtracting first keeps masks such as -3e38 from overflowing.
__device__ __forceinline__ float exp_of_difference(float a, float b) { return quick_exp2((a - b) * kLog2e); }

__device__ __forceinline__ float to_float(float x) { return x; }
__device__ __forceinline__ float to_float(BFloat16 x) { return __uint_as_float(unsigned(x.bits) << 16); }
__device__ __forceinline__ float to_float(Half x) {
  float result;
  asm("cvt.f32.f16 %0, %1;" : "=f"(result) : "h"(x.bits));
  return result;
}

__device__ __forceinline__ void store_as(float* target, float x) { *target = x; }
__device__ __forceinline__ void store_as(Half* target, float x) {
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(target->bits) : "f"(x));
}
__device__ __forceinline__ void store_as(BFloat16* target, float x) {
  const unsigned bits = __float_as_uint(x);
  target->bits = x != x ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

// Lets the next kernel start, and waits until the previous one's results can be read.
__device__ __forceinline__ void join_dependent_launch() {
  common::let_next_kernel_start();
  common::wait_for_previous_kernel();
}

// Takes the lowest digit, in base `divisor`, off `number`.
__device__ __forceinline__ int take_digit(unsigned& number, const Divisor& divisor) {
  const unsigned quotient = (__umulhi(number, divisor.multiplier) + number) >> divisor.shift;
  const int digit = number - quotient * divisor.value;
  number = quotient;
  return digit;
}

struct BatchItem {
  int flat;
  int index[kBatchAxes];

  __device__ __forceinline__ BatchItem(const Arguments& args, unsigned number) : flat(number) {
#pragma unroll
    for (int axis = kBatchAxes - 1; axis > 0; --axis) index[axis] = take_digit(number, args.batch[axis]);
    index[0] = number;
  }

  template <typename Element>
  __device__ __forceinline__ Element* matrix(const View& view) const {
    long long offset = 0;
#pragma unroll
    for (int axis = 0; axis < kBatchAxes; ++axis) offset += index[axis] * view.batch_strides[axis];
    return static_cast<Element*>(view.data) + offset;
  }
};

__device__ __forceinline__ bool keys_are_split(const Arguments& args) {
  return Config::kMaySplitKeys && args.splits.value > 1;
}

// The queries and keys of one block. Neighbouring blocks take neighbouring heads, which share cache lines.
struct BlockWork {
  unsigned batch;  // the first, if the block has several heads
  int query_block;
  int split;
  int first_tile;
  int end_tile;

  __device__ __forceinline__ explicit BlockWork(const Arguments& args) {
    unsigned number = blockIdx.x;
    const int head = take_digit(number, args.head_blocks) * Config::kBlockHeads;
    query_block = take_digit(number, args.query_blocks);
    split = Config::kMaySplitKeys ? take_digit(number, args.splits) : 0;
    batch = number * args.batch[kBatchAxes - 1].value + head;
    first_tile = split * args.key_tiles_per_split;
    end_tile = Config::kOneTile ? 1 : args.key_tiles;
    if (Config::kMaySplitKeys) end_tile = min(first_tile + args.key_tiles_per_split, end_tile);
  }

  __device__ __forceinline__ float* partial(const Arguments& args, int head, int query) const {
    const long long row = static_cast<long long>(batch + head) * args.queries.value + query;
    return args.partials + (row * args.splits.value + split) * kPartialFloats;
  }
};

}  // namespace attention
