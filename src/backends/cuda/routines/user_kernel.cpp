#include <algorithm>

#include "backends/cuda/routines/call.h"
#include "base/fail.h"

namespace pliant::cuda {

void add_launches(const UserKernel& kernel, RoutineCall& call) {
  if (!kernel.definition->plan_for_cuda)
    fail("the registered operator '{}' has no kernel for CUDA: run this model on the CPU", kernel.name);
  std::vector<Parameter> pointers;
  const auto describe = [&](const std::vector<DeviceArray>& arrays) {
    std::vector<KernelShapes::Array> tensors;
    for (const DeviceArray& array : arrays) {
      tensors.push_back({array.type, array.shape});
      pointers.push_back(Parameter::of(array.data));
    }
    return tensors;
  };
  const KernelShapes shapes{kernel.attributes, describe(call.operands), describe(call.results)};
  for (const CudaLaunch& given : kernel.definition->plan_for_cuda(shapes)) {
    if (std::ranges::count(given.grid, 0U) > 0) continue;
    KernelLaunch launch{.name = given.name,
                        .source = given.source,
                        .grid = given.grid,
                        .threads = given.threads,
                        .shared_bytes = given.shared_bytes,
                        .parameters = pointers,
                        .may_start_early = false};
    for (const auto& scalar : given.scalars)
      launch.parameters.push_back(std::visit([](auto value) { return Parameter::of(value); }, scalar));
    call.step.launches.emplace_back(std::move(launch));
  }
}

}  // namespace pliant::cuda
