#pragma once

#include <cstdint>

#include "pliant/tensor.h"

// Single elements of any type, in memory of any alignment: weights are read where they lie in a mapped file.
namespace pliant {

double read_real(DType type, const void* data, int64_t index);
/// Real elements are truncated towards zero.
int64_t read_integer(DType type, const void* data, int64_t index);
void write_real(DType type, void* data, int64_t index, double value);
/// Wraps around where `type` is narrower.
void write_integer(DType type, void* data, int64_t index, int64_t value);

/// Truncates towards zero and saturates; NaN gives 0.
int64_t truncate_to_integer(double value);

}  // namespace pliant
