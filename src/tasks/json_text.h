#pragma once

#include <string>
#include <string_view>

// Values as JSON writes them.
namespace pliant {

/// In quotes. File names need not be valid UTF-8, so stray bytes become U+FFFD.
std::string json_string(std::string_view text);
/// Rounded, and as short as it can be.
std::string json_number(double value, int decimals);

}  // namespace pliant
