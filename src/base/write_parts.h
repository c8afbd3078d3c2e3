#pragma once

#include <span>
#include <string>
#include <string_view>

namespace pliant {

/// As write_file, for contents that are too large to gather in one string.
void write_parts(const std::string& path, std::span<const std::string_view> parts);

}  // namespace pliant
