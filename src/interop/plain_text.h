#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pliant/tensor.h"

// Text that came through a terminal, a browser or a word processor.
namespace pliant::interop {

/// With "\n" for every line end, ASCII for typographic quotes, dashes and blanks, and no colour codes.
std::string plain_text(std::string_view text);

std::string_view trimmed(std::string_view text);
/// Keeps empty parts.
std::vector<std::string_view> split(std::string_view text, char separator);
std::optional<int64_t> whole_number(std::string_view text);
/// "[1,3,608,456]" with the separator ",".
std::string bracketed(const Shape& shape, std::string_view separator = ",");
/// In double quotes, for JSON, Python and protobuf alike.
std::string string_literal(std::string_view text);
/// "a", "a and b", "a, b and c".
std::string listed(std::vector<std::string> items, std::string_view last = "and");

}  // namespace pliant::interop
