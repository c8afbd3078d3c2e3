// Attention on Hopper, for 16-bit operands with 16-byte aligned rows and no bias.
//
// One block stays on each multiprocessor. Its first warpgroup only drives the copy engine: one warp sends tiles of keys
// and values round a ring of slots, another refills each group's queries. Every other warpgroup takes 64 queries at a
// time, so that one's softmax runs beside another's products.
#pragma once

#include "attention_hopper_consumer.cuh"

namespace attention {

__device__ __forceinline__ void consume(const Arguments& args, const Schedule& schedule, SharedLayout shared,
                                        float* scratch, int warp, int begin, int end) {
  const int group = warp / 4;
  const QueryTile first(schedule, begin);
  if (group == kGroups - 1) named_barrier_arrive(1, 256);  // the first turn
  if constexpr (kRelative) mbarrier_wait(shared.tables_full(), 0);
  unsigned parity = 0;
#pragma unroll 1
  for (int index = begin + group; index < end; index += kGroups, parity ^= 1) {
    const QueryTile tile(schedule, index);
    const int first_query = tile.first_query + warp % 4 * 16;
    // The block's first tile also frees slots for the tiles of its run that fell to the previous block.
    Consumer consumer(args, shared, group, scratch + warp * RelativeTerms::kFloats,
                      (tile.run - first.run) * 2 * key_tiles(args), index == begin ? 1 + first.place_in_run : 1,
                      middle_of_run(schedule, tile.first_query - 64 * tile.place_in_run));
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
    acquire_registers<kGroups == 2 ? 232 : 160>();
    consume(args, schedule, shared, reinterpret_cast<float*>(memory + SharedLayout::kScratch), warp - 4, begin, end);
  }
}
