#include "backends/cuda/kernels/routine_arguments.cuh"
#include "backends/cuda/routines/call.h"

namespace pliant::cuda {

void add_launches(const BitCopy& /*copy*/, RoutineCall& call) {
  const DeviceArray& from = call.operands[0];
  const int64_t count = element_count(from.shape);
  const DType word = size_of(from.type) == 4 ? DType::kF32 : DType::kI64;
  call.launch("pliant_copy_bits", routine_source("copy_bits.cuh", word), {divide_up(count, routines::kThreads), 1},
              routines::kThreads, 0, from.data, count, call.results[0].data);
}

}  // namespace pliant::cuda
