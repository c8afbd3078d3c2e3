#pragma once

#include <string>
#include <string_view>

namespace pliant {

/// A byte that is not part of valid UTF-8 becomes U+FFFD.
std::u32string decode_utf8(std::string_view text);
/// Throws unless all of it is valid. `what` names it in the message.
void require_utf8(std::string_view text, std::string_view what);
void append_utf8(std::string& text, char32_t letter);

/// With each accented letter as one code point where there is one, so that texts that look the same are equal.
std::string composed(const std::string& text);
/// Splits each letter into its base and its marks, and drops the marks: "é" becomes "e".
std::u32string without_accents(std::u32string_view text);

}  // namespace pliant
