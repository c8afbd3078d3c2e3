#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace pliant {

constexpr size_t kMostJsonValues = 20'000'000;

/// Throws, naming `name`, for JSON that is too deep to copy or print, too large to hold as a tree, or has an object of
/// more than `most_keys`. Call it before parsing: nlohmann's own way, a callback, takes quadratic time on a list of
/// objects. Faults of syntax are left to the parser.
void check_json_limits(std::string_view text, const std::string& name, size_t most_keys = kMostJsonValues);

}  // namespace pliant
