#include "backends/cuda/hopper_kernels.h"

namespace pliant::cuda {

std::vector<Implementation> hopper_implementations() {
  return {{"depthwise", choose_depthwise}, {"hopper_stem", choose_hopper_stem}, {"hopper_gemm", choose_hopper_gemm}};
}

}  // namespace pliant::cuda
