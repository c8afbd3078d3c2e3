#pragma once

#include <string>

namespace pliant {

/// An environment variable. One that is empty counts as not set.
std::string variable(const char* name, const std::string& fallback = "");

/// pliant's folder in the user's cache, which may not exist yet. Empty if the user has no home.
std::string user_cache_folder();

}  // namespace pliant
