#include "backends/cuda/device/versions.h"

#include <algorithm>
#include <string_view>

#include "backends/cuda/device/driver.h"
#include "base/environment.h"
#include "base/fail.h"
#include "pliant/error.h"

namespace pliant::cuda {

int preferred_major_version() {
  const int wanted = variable("PLIANT_CUDA_PREFER_12") == "1" ? 12 : CUDA_VERSION / 1000;
  try {
    return std::min(wanted, driver().version / 1000);
  } catch (const Error&) {
    return wanted;
  }
}

bool driver_takes(int major) {
  try {
    return major <= driver().version / 1000;
  } catch (const Error&) {
    return true;
  }
}

std::string how_to_install(std::string_view library) {
  const int major = preferred_major_version();
  // From CUDA 13 on, only cuDNN's wheel has the version in its name.
  const std::string suffix = major < 13 || library == "cudnn" ? fmt::format("-cu{}", major) : "";
  return fmt::format(
      "install it for CUDA {0}: the Python package's extra cuda{0} brings it, as the wheel nvidia-{1}{2}", major,
      library, suffix);
}

}  // namespace pliant::cuda
