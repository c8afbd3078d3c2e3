#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace pliant {

std::string join(const std::vector<std::string>& parts, std::string_view separator);
/// Keeps empty parts.
std::vector<std::string_view> split(std::string_view text, char separator);
/// Without the spaces, tabs and line ends around it.
std::string_view trimmed(std::string_view text);
std::optional<int64_t> whole_number(std::string_view text);

/// "1 mask", "2 masks".
std::string counted(size_t count, std::string_view noun);
/// "a", "a and b", "a, b and c".
std::string listed(std::vector<std::string> items, std::string_view last = "and");
/// "'a'", "'a' and 'b'", "'a', 'b' and 'c'".
std::string quoted_list(const std::vector<std::string>& names);

/// Quoted, if a shell might take it for anything but one word. `also_plain` are marks that are no reason to quote.
std::string shell_word(const std::string& word, std::string_view also_plain = "");

/// The letters that must be added, dropped or changed, whatever their case.
size_t edit_distance(std::string_view first, std::string_view second);

/// "; did you mean 'x'?" if one of `known` is a few keystrokes from `typed`, else nothing.
std::string suggestion(std::string_view typed, const std::vector<std::string>& known);

}  // namespace pliant
