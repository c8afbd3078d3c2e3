// A stable sort of rows that keeps only their first positions. A block sorts each tile into a run, and runs are merged
// several at a time. Each run is cut to what is kept, and holds only the wanted keys.
// The source that includes this defines Number.
#pragma once

#include "routine_arguments.cuh"
#include "scalar.cuh"

using namespace generated;
using Bits = unsigned long long;

// An item is a key's ordinal and its position. No two are equal, so any way of sorting them is stable.
struct WideItem {
  Bits ordinal, position;
  PLIANT_INLINE bool operator<(const WideItem& other) const {
    return ordinal != other.ordinal ? ordinal < other.ordinal : position < other.position;
  }
};

PLIANT_INLINE Bits make_item(float key, bool descending, unsigned position) {
  const unsigned bits = key == 0 ? 0 : __float_as_uint(key), sign = 1u << 31;
  const unsigned ordinal = key != key ? ~0u : bits & sign ? ~bits : bits | sign;
  return Bits(descending ? ~ordinal : ordinal) << 32 | position;
}
PLIANT_INLINE WideItem make_item(double key, bool descending, unsigned position) {
  const Bits bits = key == 0 ? 0 : __double_as_longlong(key), sign = 1ull << 63;
  const Bits ordinal = key != key ? ~0ull : bits & sign ? ~bits : bits | sign;
  return {descending ? ~ordinal : ordinal, position};
}
PLIANT_INLINE WideItem make_item(Int64 key, bool descending, unsigned position) {
  const Bits ordinal = Bits(key) ^ 1ull << 63;
  return {descending ? ~ordinal : ordinal, position};
}

PLIANT_INLINE Int64 position_of(Bits item) { return unsigned(item); }
PLIANT_INLINE Int64 position_of(const WideItem& item) { return item.position; }
PLIANT_INLINE void make_last(Bits& item) { item = ~0ull; }
PLIANT_INLINE void make_last(WideItem& item) { item = {~0ull, ~0ull}; }

using Item = decltype(make_item(Number(), false, 0));

// Where a pass writes. The last one has one run for each row, and writes positions in place of items.
struct Target {
  Item* items;
  Int64* order;
  Int64* counts;  // of each run before it was cut; may be null in the last pass
  int room;       // in a run

  PLIANT_INLINE void put(Int64 run, int place, const Item& item) const {
    if (place >= room) return;
    if (order != nullptr) {
      order[run * room + place] = position_of(item);
    } else {
      items[run * room + place] = item;
    }
  }

  PLIANT_INLINE void finish(Int64 run, Int64 place, Int64 count) const {
    if (order != nullptr && place >= count && place < room) order[run * room + place] = 0;
    if (counts != nullptr && place == 0) counts[run] = count;
  }
};

// A bitonic network over a power of two of items, with a thread for each pair.
PLIANT_INLINE void sort_in_block(Item* items, int size) {
  for (int span = 2; span <= size; span *= 2) {
    for (int gap = span / 2; gap > 0; gap /= 2) {
      const int low = 2 * threadIdx.x - (threadIdx.x & (gap - 1));
      if (low < size) {
        const Item a = items[low], b = items[low + gap];
        if ((b < a) == ((low & span) == 0)) items[low] = b, items[low + gap] = a;
      }
      // With a gap of 32 or less, a warp keeps to its own 64 items.
      if (gap > 32 || (gap == 1 && span > 32)) {
        __syncthreads();
      } else {
        __syncwarp();
      }
    }
  }
  __syncthreads();
}

// A tile has two keys for each thread.
extern "C" __global__ void __launch_bounds__(routines::kSortTile / 2)
    pliant_sort_tiles(const Number* keys, const unsigned char* wanted, int length, int tiles, bool descending,
                      Item* to_items, Int64* to_order, Int64* to_counts, int room) {
  extern __shared__ Item items[];
  __shared__ int found;
  const Target target{to_items, to_order, to_counts, room};
  const int tile = 2 * blockDim.x, first = blockIdx.x % tiles * tile, present = min(tile, length - first);
  const Int64 start = Int64(blockIdx.x / tiles) * length + first;
  if (threadIdx.x == 0) found = wanted == nullptr ? present : 0;
  let_next_kernel_start();
  wait_for_previous_kernel();
  __syncthreads();

  for (int i = threadIdx.x; i < present; i += blockDim.x) {
    if (wanted != nullptr && wanted[start + i] == 0) continue;
    items[wanted == nullptr ? i : atomicAdd(&found, 1)] = make_item(keys[start + i], descending, first + i);
  }
  __syncthreads();
  const int count = found, size = count <= 1 ? count : 2 << (31 - __clz(count - 1));
  for (int i = count + threadIdx.x; i < size; i += blockDim.x) make_last(items[i]);
  __syncthreads();
  sort_in_block(items, size);

  for (int i = threadIdx.x; i < tile; i += blockDim.x) {
    if (i < count) target.put(blockIdx.x, i, items[i]);
    target.finish(blockIdx.x, i, count);
  }
}

// Merges each `ways` of a row's `runs`. A thread takes one item, and counts those before it in the other runs.
extern "C" __global__ void __launch_bounds__(routines::kThreads)
    pliant_merge_runs(const Item* from, const Int64* from_counts, int from_room, int runs, int ways, int group_blocks,
                      Item* to_items, Int64* to_order, Int64* to_counts, int room) {
  constexpr int kWays = routines::kMostMergedRuns;
  const Target target{to_items, to_order, to_counts, room};
  const int group = blockIdx.x / group_blocks, groups = (runs + ways - 1) / ways;
  const int first = group % groups * ways, members = min(ways, runs - first);
  const Int64 first_run = Int64(group / groups) * runs + first;
  const unsigned slot = blockIdx.x % group_blocks * blockDim.x + threadIdx.x;
  const int own = slot / from_room, index = slot % from_room;
  let_next_kernel_start();
  wait_for_previous_kernel();

  int lengths[kWays], longest = 0;
  Int64 count = 0;
  bool has_item = false;
#pragma unroll
  for (int k = 0; k < kWays; ++k) {
    const int uncut = k < members ? int(from_counts[first_run + k]) : 0;
    count += uncut;
    if (k == own) has_item = index < uncut;
    lengths[k] = k == own ? 0 : min(uncut, from_room);
    longest = max(longest, lengths[k]);
  }
  target.finish(group, slot, count);
  if (!has_item) return;

  const Item* items = from + first_run * from_room;
  const Item item = items[slot];
  int before[kWays] = {};
  for (int step = longest == 0 ? 0 : 1 << (31 - __clz(longest)); step > 0; step /= 2) {
#pragma unroll
    for (int k = 0; k < kWays; ++k) {
      if (step <= lengths[k] - before[k] && items[Int64(k) * from_room + before[k] + step - 1] < item)
        before[k] += step;
    }
  }
  int place = index;
#pragma unroll
  for (const int others : before) place += others;
  target.put(group, place, item);
}
