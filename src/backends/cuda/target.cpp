#include "backends/cuda/target.h"

#include "base/environment.h"
#include "base/fail.h"

namespace pliant::cuda {

Switches Switches::from_environment() {
  Switches switches;
  if (const std::string sm = variable("PLIANT_CUDA_PLAN_FOR"); !sm.empty()) {
    if (sm != "75" && sm != "87") fail("PLIANT_CUDA_PLAN_FOR is '{}', but must be 75 or 87", sm);
    switches.plan_for_sm = std::stoi(sm);
  }
  switches.skip = variable("PLIANT_CUDA_SKIP");
  switches.graphs = variable("PLIANT_CUDA_GRAPHS") != "0";
  switches.dependent_launch = variable("PLIANT_CUDA_PDL") != "0";
  switches.branches = variable("PLIANT_CUDA_BRANCHES") != "0";
  switches.dump = variable("PLIANT_CUDA_DUMP");
  return switches;
}

}  // namespace pliant::cuda
