#include "backends/cuda/implementation.h"

namespace pliant::cuda {

std::vector<Implementation> hopper_implementations() { return {}; }

}  // namespace pliant::cuda
