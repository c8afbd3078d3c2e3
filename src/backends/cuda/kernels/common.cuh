// What every family of kernels uses: dependent launch, division of indices and a quick exponential.
#pragma once

#include "divisor.cuh"

#define PLIANT_INLINE __device__ __forceinline__

namespace common {

PLIANT_INLINE void let_next_kernel_start() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

PLIANT_INLINE void wait_for_previous_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// These two take a number that is not negative, and a positive divisor.
PLIANT_INLINE int quotient(int x, int divisor) { return unsigned(x) / unsigned(divisor); }
PLIANT_INLINE int quotient(int x, const Divisor& divisor) {
  return static_cast<unsigned long long>(unsigned(x)) * divisor.multiplier >> divisor.shift;
}

PLIANT_INLINE float quick_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

}  // namespace common
