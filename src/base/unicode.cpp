#include "base/unicode.h"

#include <utf8proc.h>

#include <array>
#include <cstdlib>
#include <memory>
#include <span>

#include "base/fail.h"

namespace pliant {

std::u32string decode_utf8(std::string_view text) {
  std::u32string letters;
  while (!text.empty()) {
    utf8proc_int32_t letter = 0;
    const auto length = utf8proc_iterate(reinterpret_cast<const uint8_t*>(text.data()), std::ssize(text), &letter);
    letters.push_back(length > 0 ? static_cast<char32_t>(letter) : U'\uFFFD');
    text.remove_prefix(length > 0 ? length : 1);
  }
  return letters;
}

void require_utf8(std::string_view text, std::string_view what) {
  const auto* bytes = reinterpret_cast<const uint8_t*>(text.data());
  for (ptrdiff_t at = 0; at < std::ssize(text);) {
    utf8proc_int32_t letter = 0;
    const auto length = utf8proc_iterate(bytes + at, std::ssize(text) - at, &letter);
    if (length <= 0)
      fail("{} is not UTF-8: its byte {} is 0x{:02X}; convert it, as with iconv", what, at + 1, bytes[at]);
    at += length;
  }
}

void append_utf8(std::string& text, char32_t letter) {
  std::array<uint8_t, 4> bytes{};
  const auto length = utf8proc_encode_char(static_cast<utf8proc_int32_t>(letter), bytes.data());
  text.append(bytes.begin(), bytes.begin() + length);
}

std::string composed(const std::string& text) {
  const std::unique_ptr<utf8proc_uint8_t, decltype(&std::free)> result(
      utf8proc_NFC(reinterpret_cast<const utf8proc_uint8_t*>(text.c_str())), std::free);
  return result ? reinterpret_cast<const char*>(result.get()) : text;
}

std::u32string without_accents(std::u32string_view text) {
  std::u32string bare;
  for (const char32_t letter : text) {
    std::array<utf8proc_int32_t, 8> parts{};  // no canonical decomposition has more than 4
    const auto count = utf8proc_decompose_char(static_cast<utf8proc_int32_t>(letter), parts.data(), parts.size(),
                                               UTF8PROC_DECOMPOSE, nullptr);
    for (const utf8proc_int32_t part : std::span(parts.data(), std::max<ptrdiff_t>(count, 0))) {
      if (utf8proc_category(part) != UTF8PROC_CATEGORY_MN) bare.push_back(part);
    }
  }
  return bare;
}

}  // namespace pliant
