#pragma once

#include <string>
#include <string_view>

namespace pliant::cuda {

/// The major version of NVIDIA's libraries to look for first: the one that pliant was built with, or the driver's if
/// that is older, since a driver refuses code from a later one. It needs no driver.
int preferred_major_version();

/// False if there is a driver, and it is for an earlier CUDA than `major`.
bool driver_takes(int major);

/// How to get a missing library, such as "cublas", for the preferred version.
std::string how_to_install(std::string_view library);

}  // namespace pliant::cuda
