// Gaussian elimination with partial pivoting, with a block for each matrix. The source that includes this defines
// Number.
#pragma once

#include "scalar.cuh"

using namespace generated;

extern "C" __global__ void pliant_determinant(const Number* matrices, double* workspace, Int64 size, Number* results) {
  let_next_kernel_start();
  wait_for_previous_kernel();
  double* matrix = workspace + blockIdx.x * size * size;
  for (Int64 i = threadIdx.x; i < size * size; i += blockDim.x) matrix[i] = matrices[blockIdx.x * size * size + i];

  double determinant = 1;
  for (Int64 column = 0; column < size; ++column) {
    __syncthreads();
    Int64 pivot = column;
    for (Int64 row = column + 1; row < size; ++row) {
      if (fabs(matrix[row * size + column]) > fabs(matrix[pivot * size + column])) pivot = row;
    }
    __syncthreads();
    double* top = matrix + column * size;
    for (Int64 k = column + threadIdx.x; k < size; k += blockDim.x) {
      const double moved = top[k];
      top[k] = matrix[pivot * size + k];
      matrix[pivot * size + k] = moved;
    }
    __syncthreads();
    determinant *= pivot != column ? -top[column] : top[column];
    const Int64 rest = size - column - 1;
    for (Int64 i = threadIdx.x; i < rest * rest && top[column] != 0; i += blockDim.x) {
      double* row = top + (1 + i / rest) * size;
      const Int64 k = column + 1 + i % rest;
      row[k] -= row[column] / top[column] * top[k];
    }
  }
  if (threadIdx.x == 0) results[blockIdx.x] = Number(determinant);
}
