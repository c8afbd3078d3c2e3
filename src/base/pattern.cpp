#include "base/pattern.h"

namespace pliant {

bool matches_pattern(std::string_view text, std::string_view pattern) {
  const auto after_character = [&](size_t at) {
    constexpr unsigned kTopBits = 0xc0, kContinuation = 0x80;  // of UTF-8
    ++at;
    while (at < text.size() && (static_cast<unsigned char>(text[at]) & kTopBits) == kContinuation) ++at;
    return at;
  };
  // Only the latest star is ever tried again, with one more character.
  size_t at = 0, next = 0, star = std::string_view::npos, star_end = 0;
  while (at < text.size()) {
    const bool has_next = next < pattern.size();
    if (has_next && pattern[next] == '*') {
      star = next++;
      star_end = at;
    } else if (has_next && (pattern[next] == '?' || pattern[next] == text[at])) {
      at = pattern[next++] == '?' ? after_character(at) : at + 1;
    } else if (star != std::string_view::npos) {
      next = star + 1;
      at = star_end = after_character(star_end);
    } else {
      return false;
    }
  }
  return pattern.find_first_not_of('*', next) == std::string_view::npos;
}

}  // namespace pliant
