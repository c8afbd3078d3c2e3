#pragma once

#include <string>
#include <string_view>

#include "pliant/tensor.h"

// Text that came through a terminal, a browser or a word processor.
namespace pliant::interop {

/// With "\n" for every line end, ASCII for typographic quotes, dashes and blanks, and no colour codes.
std::string plain_text(std::string_view text);

/// "[1,3,608,456]" with the separator ",".
std::string bracketed(const Shape& shape, std::string_view separator = ",");
/// In double quotes, for JSON, Python and protobuf alike.
std::string string_literal(std::string_view text);

}  // namespace pliant::interop
