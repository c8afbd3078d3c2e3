// Hopper's asynchronous matrix instruction (wgmma) on 16-bit operands with fp32 sums.
#pragma once

#include "tensor_core_type.cuh"

namespace hopper {

// Describes a tile in shared memory whose rows are `kRowBytes` long (32, 64 or 128) and swizzled as the copy engine
// does for that length. Adding n to the result moves the tile's start by 16 n bytes.
template <int kRowBytes>
__device__ __forceinline__ unsigned long long tile_descriptor(unsigned address) {
  constexpr unsigned long long kSwizzle = kRowBytes == 128 ? 1 : kRowBytes == 64 ? 2 : 3;
  constexpr unsigned long long kEightRows = 8 * kRowBytes / 16;
  return kSwizzle << 62 | kEightRows << 32 | 1u << 16 | (address & 0x3ffff) >> 4;
}

__device__ __forceinline__ void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
__device__ __forceinline__ void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int kPending>
__device__ __forceinline__ void wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory");
}

// Keeps the compiler from moving uses of the sums across a wait.
template <int kCount>
__device__ __forceinline__ void pin_registers(float (&values)[kCount]) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) asm volatile("" : "+f"(values[i])::"memory");
}

// wgmma(d, a, b, accumulate) computes d = a b' (+ d) for a of 64 x 16 and b of N x 16; each thread holds N / 2 sums.
// `a` is a descriptor or four registers. With kTransposeB, b is stored as 16 x N.
// The instruction names every register, so the overloads are spelled by macros.
// clang-format off
#define WGMMA_8(i) "+f"(d[i]), "+f"(d[i + 1]), "+f"(d[i + 2]), "+f"(d[i + 3]), \
                   "+f"(d[i + 4]), "+f"(d[i + 5]), "+f"(d[i + 6]), "+f"(d[i + 7])
#define WGMMA_SUMS_16 WGMMA_8(0)
#define WGMMA_SUMS_32 WGMMA_SUMS_16, WGMMA_8(8)
#define WGMMA_SUMS_48 WGMMA_SUMS_32, WGMMA_8(16)
#define WGMMA_SUMS_64 WGMMA_SUMS_48, WGMMA_8(24)
#define WGMMA_SUMS_96 WGMMA_SUMS_64, WGMMA_8(32), WGMMA_8(40)
#define WGMMA_SUMS_128 WGMMA_SUMS_96, WGMMA_8(48), WGMMA_8(56)
#define WGMMA_SUMS_160 WGMMA_SUMS_128, WGMMA_8(64), WGMMA_8(72)
#define WGMMA_SUMS_192 WGMMA_SUMS_160, WGMMA_8(80), WGMMA_8(88)
#define WGMMA_SUMS_256 WGMMA_SUMS_192, WGMMA_8(96), WGMMA_8(104), WGMMA_8(112), WGMMA_8(120)
#define WGMMA_NAMES_16 "%0, %1, %2, %3, %4, %5, %6, %7"
#define WGMMA_NAMES_32 WGMMA_NAMES_16 ", %8, %9, %10, %11, %12, %13, %14, %15"
#define WGMMA_NAMES_48 WGMMA_NAMES_32 ", %16, %17, %18, %19, %20, %21, %22, %23"
#define WGMMA_NAMES_64 WGMMA_NAMES_48 ", %24, %25, %26, %27, %28, %29, %30, %31"
#define WGMMA_NAMES_96 WGMMA_NAMES_64 ", %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47"
#define WGMMA_NAMES_128 WGMMA_NAMES_96 ", %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define WGMMA_NAMES_160 WGMMA_NAMES_128 ", %64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79"
#define WGMMA_NAMES_192 WGMMA_NAMES_160 ", %80, %81, %82, %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95"
#define WGMMA_NAMES_256 WGMMA_NAMES_192 ", %96, %97, %98, %99, %100, %101, %102, %103, %104, %105, %106, %107, %108, %109, %110, %111" \
    ", %112, %113, %114, %115, %116, %117, %118, %119, %120, %121, %122, %123, %124, %125, %126, %127"

#define WGMMA_DEFINE(N, p0, p1, p2, p3, p4, p5, p6)                                                               \
  template <int kTransposeB = 0>                                                                                  \
  __device__ __forceinline__ void wgmma(float (&d)[N / 2], unsigned long long a, unsigned long long b,            \
                                        bool accumulate) {                                                        \
    asm volatile("{ .reg .pred p; setp.ne.b32 p, %" #p2 ", 0;"                                                    \
                 "wgmma.mma_async.sync.aligned.m64n" #N "k16." PLIANT_MMA_TYPES " {" WGMMA_NAMES_##N "}, "        \
                 "%" #p0 ", %" #p1 ", p, 1, 1, 0, %" #p3 "; }"                                                    \
                 : WGMMA_SUMS_##N : "l"(a), "l"(b), "r"(int(accumulate)), "n"(kTransposeB));                      \
  }                                                                                                               \
  template <int kTransposeB = 0>                                                                                  \
  __device__ __forceinline__ void wgmma(float (&d)[N / 2], const unsigned (&a)[4], unsigned long long b,          \
                                        bool accumulate) {                                                        \
    asm volatile("{ .reg .pred p; setp.ne.b32 p, %" #p5 ", 0;"                                                    \
                 "wgmma.mma_async.sync.aligned.m64n" #N "k16." PLIANT_MMA_TYPES " {" WGMMA_NAMES_##N "}, "        \
                 "{%" #p0 ", %" #p1 ", %" #p2 ", %" #p3 "}, %" #p4 ", p, 1, 1, %" #p6 "; }"                       \
                 : WGMMA_SUMS_##N                                                                                 \
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "r"(int(accumulate)), "n"(kTransposeB));   \
  }

WGMMA_DEFINE(16, 8, 9, 10, 11, 12, 13, 14)
WGMMA_DEFINE(32, 16, 17, 18, 19, 20, 21, 22)
WGMMA_DEFINE(48, 24, 25, 26, 27, 28, 29, 30)
WGMMA_DEFINE(64, 32, 33, 34, 35, 36, 37, 38)
WGMMA_DEFINE(96, 48, 49, 50, 51, 52, 53, 54)
WGMMA_DEFINE(128, 64, 65, 66, 67, 68, 69, 70)
WGMMA_DEFINE(160, 80, 81, 82, 83, 84, 85, 86)
WGMMA_DEFINE(192, 96, 97, 98, 99, 100, 101, 102)
WGMMA_DEFINE(256, 128, 129, 130, 131, 132, 133, 134)
// clang-format on

}  // namespace hopper
