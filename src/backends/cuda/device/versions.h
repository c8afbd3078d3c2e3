#pragma once

namespace pliant::cuda {

/// The major version of NVIDIA's libraries to look for first: the one that pliant was built with, or the driver's if
/// that is older, since a driver refuses code from a later one. It needs no driver.
int preferred_major_version();

}  // namespace pliant::cuda
