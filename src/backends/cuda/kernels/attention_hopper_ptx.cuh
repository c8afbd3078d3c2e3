// The forms of Hopper's instructions that only attention needs.
#pragma once

#include "hopper.cuh"

namespace hopper {

__device__ __forceinline__ void mbarrier_arrive_times(unsigned barrier, unsigned count) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(count) : "memory");
}

// Tests both barriers at once, to pay their latency once.
__device__ __forceinline__ void mbarrier_wait_both(unsigned a, unsigned a_parity, unsigned b, unsigned b_parity) {
  asm volatile(
      "{ .reg .pred p, q; again: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1;"
      "mbarrier.try_wait.parity.shared::cta.b64 q, [%2], %3; and.pred p, p, q; @!p bra again; }" ::"r"(a),
      "r"(a_parity), "r"(b), "r"(b_parity)
      : "memory");
}

__device__ __forceinline__ void load_tile_5d(unsigned target, unsigned barrier, const TensorMap& map, int c0, int c1,
                                             int c2, int c3, int c4) {
  asm volatile(
      "cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%2, {%3, %4, %5, %6, %7}], "
      "[%1];" ::"r"(target),
      "r"(barrier), "l"(&map), "r"(c0), "r"(c1), "r"(c2), "r"(c3), "r"(c4)
      : "memory");
}

// Widths that whole rows of a grid add up to.
// clang-format off
#ifndef WGMMA_SUMS_80
#define WGMMA_SUMS_80 WGMMA_SUMS_64, WGMMA_8(32)
#define WGMMA_NAMES_80 WGMMA_NAMES_64 ", %32, %33, %34, %35, %36, %37, %38, %39"
WGMMA_DEFINE(80, 40, 41, 42, 43, 44, 45, 46)
#endif
#ifndef WGMMA_SUMS_112
#define WGMMA_SUMS_112 WGMMA_SUMS_96, WGMMA_8(48)
#define WGMMA_NAMES_112 WGMMA_NAMES_96 ", %48, %49, %50, %51, %52, %53, %54, %55"
WGMMA_DEFINE(112, 56, 57, 58, 59, 60, 61, 62)
#endif
// clang-format on

}  // namespace hopper
