#include "backends/cuda/device/versions.h"

#include <algorithm>
#include <cstdlib>
#include <string_view>

#include "backends/cuda/device/driver.h"
#include "pliant/error.h"

namespace pliant::cuda {

int preferred_major_version() {
  const char* setting = std::getenv("PLIANT_CUDA_PREFER_12");
  const int wanted = setting != nullptr && std::string_view(setting) == "1" ? 12 : CUDA_VERSION / 1000;
  try {
    return std::min(wanted, driver().version / 1000);
  } catch (const Error&) {
    return wanted;
  }
}

}  // namespace pliant::cuda
