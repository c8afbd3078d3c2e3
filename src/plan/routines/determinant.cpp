#include <algorithm>
#include <cmath>

#include "plan/routines/host.h"

namespace pliant {
namespace {

/// Gaussian elimination with partial pivoting.
double eliminate(std::vector<double> matrix, int64_t size) {
  const auto row_of = [&](int64_t row) { return matrix.data() + row * size; };
  double determinant = 1;
  for (int64_t column = 0; column < size; ++column) {
    int64_t pivot = column;
    for (int64_t row = column + 1; row < size; ++row) {
      if (std::abs(row_of(row)[column]) > std::abs(row_of(pivot)[column])) pivot = row;
    }
    double* top = row_of(column);
    if (pivot != column) std::swap_ranges(top, top + size, row_of(pivot));
    determinant *= pivot != column ? -top[column] : top[column];
    for (int64_t row = column + 1; row < size && top[column] != 0; ++row) {
      const double factor = row_of(row)[column] / top[column];
      for (int64_t k = column + 1; k < size; ++k) row_of(row)[k] -= factor * top[k];
    }
  }
  return determinant;
}

}  // namespace

void run_on_host(const Determinant& /*determinant*/, const HostCall& call) {
  const Tensor& matrices = call.operands[0];
  const int64_t size = matrices.shape().back();
  with_real_type(matrices.type(), [&]<typename T>(T) {
    call.for_each(call.results[0].count(), [&](int64_t number) {
      const T* matrix = matrices.values<T>().data() + number * size * size;
      call.results[0].values<T>().data()[number] = static_cast<T>(eliminate({matrix, matrix + size * size}, size));
    });
  });
}

}  // namespace pliant
