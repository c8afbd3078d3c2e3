#include "backends/cuda/kernels/routine_arguments.cuh"
#include "backends/cuda/routines/call.h"
#include "base/fail.h"

namespace pliant::cuda {

static_assert(int{routines::kLargestSample} == int{RegionPooling::kLargestSample} &&
              int{routines::kLargestCorner} == int{RegionPooling::kLargestCorner});

void add_launches(const RegionPooling& pooling, RoutineCall& call) {
  const DeviceArray& result = call.results[0];
  const routines::RegionSizes sizes{result.shape[0], result.shape[1], result.shape[2], result.shape[3],
                                    pooling.samples};
  const std::string mode = fmt::format("constexpr int kMode = {};", int{pooling.mode});
  call.launch("pliant_pool_regions", routine_source("region_pooling.cuh", result.type, mode),
              {divide_up(element_count(result.shape), routines::kThreads), 1}, routines::kThreads, 0,
              call.operands[0].data, call.operands[1].data, call.operands[2].data, sizes, result.data);
}

}  // namespace pliant::cuda
