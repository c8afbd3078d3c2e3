// Thin wrappers of Hopper's PTX: barriers, the copy engine (TMA) and clusters.
// Shared memory is named by its 32-bit address throughout.
#pragma once

#include "common.cuh"
#include "hopper_wgmma.cuh"

namespace hopper {

using namespace common;

// A CUtensorMap. It must be (part of) a __grid_constant__ kernel parameter.
struct alignas(64) TensorMap {
  unsigned long long opaque[16];
};

__device__ __forceinline__ unsigned shared_address(const void* pointer) {
  return static_cast<unsigned>(__cvta_generic_to_shared(pointer));
}

// The warp's index in its block, in a form that the compiler knows to be the same in all lanes.
__device__ __forceinline__ int warp_index() { return __shfl_sync(0xffffffff, threadIdx.x / 32, 0); }

// True in one lane of a converged warp.
__device__ __forceinline__ bool elect_one() {
  int elected;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.b32 %0, 1, 0, p; }" : "=r"(elected));
  return elected;
}

template <int kCount>
__device__ __forceinline__ void release_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kCount));
}

template <int kCount>
__device__ __forceinline__ void acquire_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kCount));
}

// Named barriers. Number 0 is __syncthreads().

__device__ __forceinline__ void named_barrier_sync(int id, int threads) {
  asm volatile("bar.sync %0, %1;" ::"r"(id), "r"(threads) : "memory");
}

__device__ __forceinline__ void named_barrier_arrive(int id, int threads) {
  asm volatile("bar.arrive %0, %1;" ::"r"(id), "r"(threads) : "memory");
}

// Clusters.

__device__ __forceinline__ unsigned cluster_rank() {
  unsigned rank;
  asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
  return rank;
}

// Orders no memory accesses by itself.
__device__ __forceinline__ void cluster_arrive() { asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory"); }
__device__ __forceinline__ void cluster_wait() { asm volatile("barrier.cluster.wait;" ::: "memory"); }

// The same place in the shared memory of the cluster's block `rank`.
__device__ __forceinline__ unsigned address_in_block(unsigned address, unsigned rank) {
  unsigned mapped;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(mapped) : "r"(address), "r"(rank));
  return mapped;
}

// Sends 16 bytes to another block, and counts them on that block's barrier.
__device__ __forceinline__ void send_to_block(unsigned address, unsigned barrier, float a, float b, float c, float d) {
  asm volatile(
      "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 [%0], {%2, %3, %4, %5}, [%1];" ::"r"(address),
      "r"(barrier), "f"(a), "f"(b), "f"(c), "f"(d)
      : "memory");
}

// Barriers in shared memory (8 bytes each), which count arrivals and bytes.

__device__ __forceinline__ void mbarrier_init(unsigned barrier, int arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals) : "memory");
}

// Call after mbarrier_init and before the block or cluster synchronises.
__device__ __forceinline__ void mbarrier_init_fence() {
  asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
}

__device__ __forceinline__ void mbarrier_arrive(unsigned barrier) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(barrier) : "memory");
}

// This costs no branch, which matters in a main loop.
__device__ __forceinline__ void mbarrier_arrive_in_cluster_if(bool condition, unsigned barrier) {
  asm volatile("{ .reg .pred p; setp.ne.b32 p, %1, 0; @p mbarrier.arrive.shared::cluster.b64 _, [%0]; }" ::"r"(barrier),
               "r"(int(condition))
               : "memory");
}

__device__ __forceinline__ void mbarrier_arrive_expecting(unsigned barrier, unsigned bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes) : "memory");
}

// Waits until the phase of that parity is over. On a new barrier, parity 1 passes at once.
// With PLIANT_BOUNDED_WAITS a deadlock becomes a launch failure.
__device__ __forceinline__ void mbarrier_wait(unsigned barrier, unsigned parity) {
#ifdef PLIANT_BOUNDED_WAITS
  asm volatile(
      "{ .reg .pred p; .reg .u64 start, now;\n"
      "mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1; @p bra done; mov.u64 start, %%clock64;\n"
      "again: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1; @p bra done;\n"
      "mov.u64 now, %%clock64; sub.u64 now, now, start; setp.lt.u64 p, now, 400000000; @p bra again; trap;\n"
      "done: }" ::"r"(barrier),
      "r"(parity)
      : "memory");
#else
  asm volatile(
      "{ .reg .pred p; again: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1; @!p bra again; }" ::"r"(barrier),
      "r"(parity)
      : "memory");
#endif
}

// The copy engine. Each load counts its bytes on `barrier`; coordinates go from the innermost axis outwards.

__device__ __forceinline__ void prefetch_tensor_map(const TensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

__device__ __forceinline__ void prefetch_to_l2(const void* source, unsigned bytes) {
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(source), "r"(bytes) : "memory");
}

__device__ __forceinline__ void load_bytes(unsigned target, unsigned barrier, const void* source, unsigned bytes) {
  asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%2], %3, [%1];" ::"r"(target),
               "r"(barrier), "l"(source), "r"(bytes)
               : "memory");
}

// The same, into every block of the cluster whose bit is set in `blocks`.
__device__ __forceinline__ void multicast_bytes(unsigned target, unsigned barrier, const void* source, unsigned bytes,
                                                unsigned short blocks) {
  asm volatile(
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster [%0], [%2], %3, [%1], "
      "%4;" ::"r"(target),
      "r"(barrier), "l"(source), "r"(bytes), "h"(blocks)
      : "memory");
}

__device__ __forceinline__ void load_tile(unsigned target, unsigned barrier, const TensorMap& map, int c0, int c1) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%2, {%3, %4}], [%1];" ::"r"(
          target),
      "r"(barrier), "l"(&map), "r"(c0), "r"(c1)
      : "memory");
}

__device__ __forceinline__ void load_tile(unsigned target, unsigned barrier, const TensorMap& map, int c0, int c1,
                                          int c2, int c3) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%2, {%3, %4, %5, %6}], "
      "[%1];" ::"r"(target),
      "r"(barrier), "l"(&map), "r"(c0), "r"(c1), "r"(c2), "r"(c3)
      : "memory");
}

__device__ __forceinline__ void multicast_tile(unsigned target, unsigned barrier, const TensorMap& map, int c0, int c1,
                                               unsigned short blocks) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster "
      "[%0], [%2, {%3, %4}], [%1], %5;" ::"r"(target),
      "r"(barrier), "l"(&map), "r"(c0), "r"(c1), "h"(blocks)
      : "memory");
}

// Walks the windows of an NHWC tensor from the one whose corner is (image, y, x), and loads pixel (dy, dx) of each.
__device__ __forceinline__ void load_windows(unsigned target, unsigned barrier, const TensorMap& map, int channel,
                                             int x, int y, int image, unsigned short dx, unsigned short dy) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes "
      "[%0], [%2, {%3, %4, %5, %6}], [%1], {%7, %8};" ::"r"(target),
      "r"(barrier), "l"(&map), "r"(channel), "r"(x), "r"(y), "r"(image), "h"(dx), "h"(dy)
      : "memory");
}

__device__ __forceinline__ void multicast_windows(unsigned target, unsigned barrier, const TensorMap& map, int channel,
                                                  int x, int y, int image, unsigned short dx, unsigned short dy,
                                                  unsigned short blocks) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes.multicast::cluster "
      "[%0], [%2, {%3, %4, %5, %6}], [%1], {%7, %8}, %9;" ::"r"(target),
      "r"(barrier), "l"(&map), "r"(channel), "r"(x), "r"(y), "r"(image), "h"(dx), "h"(dy), "h"(blocks)
      : "memory");
}

}  // namespace hopper
