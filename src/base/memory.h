#pragma once

#include <cstddef>
#include <memory>

namespace pliant {

/// Uninitialised host memory on a cache line. Throws Error when there is none.
std::shared_ptr<void> allocate_host(size_t bytes);

}  // namespace pliant
