#pragma once

#include <cstdint>

#include "pliant/tensor.h"

namespace pliant::testing {

/// float32 values drawn from a normal distribution of deviation `scale`.
Tensor random_tensor(const Shape& shape, uint32_t seed, float scale = 1);

/// The largest difference over the largest magnitude in `expected`. Infinite if the shapes or the NaNs differ.
double relative_error(const Tensor& actual, const Tensor& expected);

}  // namespace pliant::testing
