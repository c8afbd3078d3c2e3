#pragma once

#include <cstddef>
#include <string>

namespace pliant {

/// The tightest quota on the process's cgroup or any above it, in cores, rounded up. SIZE_MAX if there is none.
/// `root` is the folder that holds proc/ and sys/.
size_t read_cpu_quota(const std::string& root = "");

}  // namespace pliant
