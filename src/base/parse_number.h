#pragma once

#include <charconv>
#include <string_view>

namespace pliant {

/// As from_chars, but all of `text` must be the number.
template <typename Number>
std::errc parse_number(std::string_view text, Number& number) {
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return stop == text.data() + text.size() ? error : std::errc::invalid_argument;
}

}  // namespace pliant
