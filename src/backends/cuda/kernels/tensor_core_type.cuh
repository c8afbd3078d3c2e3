// The 16-bit type that a kernel multiplies on tensor cores. It is fp16, unless the source defines PLIANT_BFLOAT first.
// An instruction's text must be a literal, so its name is a macro.
#pragma once

#ifdef PLIANT_BFLOAT
#define PLIANT_MMA_TYPE "bf16"
constexpr bool kMultipliesBFloat = true;
#else
#define PLIANT_MMA_TYPE "f16"
constexpr bool kMultipliesBFloat = false;
#endif

// The types of an instruction's sums and of its two operands.
#define PLIANT_MMA_TYPES "f32." PLIANT_MMA_TYPE "." PLIANT_MMA_TYPE
