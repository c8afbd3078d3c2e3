#include "backends/cuda/implementation.h"

namespace pliant::cuda {

std::vector<Implementation> attention_implementations() { return {}; }

}  // namespace pliant::cuda
