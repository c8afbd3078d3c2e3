#include <algorithm>

#include "backends/cuda/kernels/routine_arguments.cuh"
#include "backends/cuda/routines/call.h"

namespace pliant::cuda {

void add_launches(const Determinant& /*determinant*/, RoutineCall& call) {
  const DeviceArray& matrices = call.operands[0];
  const int64_t count = element_count(call.results[0].shape), size = matrices.shape.back();
  const Pointer copies = call.reserve(count * size * size, sizeof(double));
  call.launch("pliant_determinant", routine_source("determinant.cuh", matrices.type), {count, 1},
              std::clamp<int64_t>(size * size, 32, routines::kThreads), 0, matrices.data, copies, size,
              call.results[0].data);
}

}  // namespace pliant::cuda
