#pragma once

#include <cstdint>

#include "backends/cpu/map/block.h"

namespace pliant::cpu {

/// An operation or a reduction on float32 operands, or null if it has no vector form.
BlockFunction vector_function(Op op);
/// in[0] * in[1] + in[2].
BlockFunction multiply_add_function();
/// in[0] < in[1] ? in[2] : in[3].
BlockFunction select_less_function();

/// to[c * to_stride + r] = from[r * from_stride + c]. The memory need not be aligned.
void transpose(const float* from, int64_t from_stride, float* to, int64_t to_stride, int64_t rows, int64_t columns);
/// to[r * to_stride + c] = from[r * row_stride + c * column_stride], by the quickest way for those strides.
void copy_matrix(const float* from, int64_t row_stride, int64_t column_stride, float* to, int64_t to_stride,
                 int64_t rows, int64_t columns);

}  // namespace pliant::cpu
