// A scatter turned into a gather, so that updates of one row meet in their given order. Each row of the result gets a
// mark: its last update or, where updates are combined, the first of them in `order`, which sorts them by row.
// The source that includes this defines Number and combine().
#pragma once

#include "scalar.cuh"

using namespace generated;

PLIANT_INLINE Int64 start_thread() {
  let_next_kernel_start();
  wait_for_previous_kernel();
  return Int64(blockIdx.x) * blockDim.x + threadIdx.x;
}

extern "C" __global__ void pliant_clear_marks(Int64* marks, Int64 rows) {
  if (const Int64 row = start_thread(); row < rows) marks[row] = -1;
}

extern "C" __global__ void pliant_mark_rows(const Int64* positions, const Int64* order, Int64 count, Int64* marks) {
  const Int64 i = start_thread();
  if (i >= count) return;
  if (order == nullptr) {
    atomicMax(&marks[positions[i]], i);
  } else if (i == 0 || positions[order[i - 1]] != positions[order[i]]) {
    marks[positions[order[i]]] = i;
  }
}

extern "C" __global__ void pliant_apply_updates(const Number* base, const Int64* positions, const Number* updates,
                                                const Int64* order, const Int64* marks, Int64 count, Int64 rows,
                                                Int64 width, Number* result) {
  const Int64 element = start_thread(), row = element / width, column = element % width;
  if (row >= rows) return;
  Number value = base[element];
  const Int64 mark = marks[row];
  if (mark >= 0 && order == nullptr) value = updates[mark * width + column];
  if (mark >= 0 && order != nullptr) {
    for (Int64 i = mark; i < count && positions[order[i]] == row; ++i)
      value = combine(value, updates[order[i] * width + column]);
  }
  result[element] = value;
}
