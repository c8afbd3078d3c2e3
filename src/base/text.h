#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace pliant {

std::string join(const std::vector<std::string>& parts, std::string_view separator);

/// "'a'", "'a' and 'b'", "'a', 'b' and 'c'".
std::string quoted_list(const std::vector<std::string>& names);

/// The letters that must be added, dropped or changed, whatever their case.
size_t edit_distance(std::string_view a, std::string_view b);

/// "; did you mean 'x'?" if one of `known` is a few keystrokes from `typed`, else nothing.
std::string suggestion(std::string_view typed, const std::vector<std::string>& known);

}  // namespace pliant
