#pragma once

#include <cstddef>
#include <functional>

namespace pliant {

/// Those that this thread may run on.
size_t cores_in_affinity();

/// `cores`, cut to the container's quota. The quota is read once, so a call costs one system call at most.
size_t usable_cores(size_t cores = cores_in_affinity());

/// Runs `work(0)` to `work(count - 1)` on threads of its own, and then throws the first exception, if there was one.
void run_in_parallel(size_t count, const std::function<void(size_t)>& work);

}  // namespace pliant
