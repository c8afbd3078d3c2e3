#pragma once

#include <cstddef>
#include <functional>

namespace pliant {

/// Those that this thread may run on.
size_t usable_cores();

/// Runs `work(0)` to `work(count - 1)` on threads of its own, and then throws the first exception, if there was one.
void run_in_parallel(size_t count, const std::function<void(size_t)>& work);

}  // namespace pliant
