#include "interop/plain_text.h"

#include <algorithm>

#include "base/text.h"

namespace pliant::interop {
namespace {

constexpr std::pair<std::string_view, std::string_view> kReplacements[] = {
    {"\r\n", "\n"},    {"\r", "\n"},     {"\u00a0", " "},  {"\u2009", " "},  {"\u202f", " "}, {"\u3000", " "},
    {"\u200b", ""},    {"\ufeff", ""},   {"\u201c", "\""}, {"\u201d", "\""}, {"\u2018", "'"}, {"\u2019", "'"},
    {"\u2013", "--"},  {"\u2014", "--"}, {"\u2212", "-"},  {"\u00d7", "x"},  {"\uff0c", ","}, {"\uff1a", ":"},
    {"\u2026", "..."}, {"\xa0", " "},    {"\x1a", ""}};

// The escape character, and what pagers, JSON and syslog turn it into.
constexpr std::string_view kEscapes[] = {"\x1b[", "^[[", "\\x1b[", "\\u001b[", "\\033[", "#033[", "\u241b[", "\ufffd["};

size_t colour_code_length(std::string_view text) {
  for (const std::string_view escape : kEscapes) {
    if (!text.starts_with(escape)) continue;
    const size_t end = text.find_first_not_of("0123456789;?", escape.size());
    if (end != std::string_view::npos && std::string_view("mKJHABCDGhl").find(text[end]) != std::string_view::npos) {
      return end + 1;
    }
  }
  return 0;
}

/// The bytes of the UTF-8 character that `text` starts with; 1 for a stray byte.
size_t character_length(std::string_view text) {
  const auto byte = [&](size_t at) { return static_cast<unsigned char>(text[at]); };
  const size_t length = byte(0) >= 0xF0 ? 4 : byte(0) >= 0xE0 ? 3 : byte(0) >= 0xC0 ? 2 : 1;
  for (size_t at = 1; at < length; ++at) {
    if (at == text.size() || (byte(at) & 0xC0) != 0x80) return 1;
  }
  return length;
}

}  // namespace

std::string plain_text(std::string_view text) {
  std::string plain;
  plain.reserve(text.size());
  while (!text.empty()) {
    const char first = text[0];
    if (first >= ' ' && first < 0x7F && first != '^' && first != '\\' && first != '#') {
      plain += first;
      text.remove_prefix(1);
      continue;
    }
    const auto* known =
        std::ranges::find_if(kReplacements, [&](const auto& pair) { return text.starts_with(pair.first); });
    size_t length = colour_code_length(text);
    if (length == 0) {
      length = known != std::end(kReplacements) ? known->first.size() : character_length(text);
      plain += known != std::end(kReplacements) ? known->second : text.substr(0, length);
    }
    text.remove_prefix(length);
  }
  return plain;
}

std::string bracketed(const Shape& shape, std::string_view separator) {
  std::vector<std::string> sizes;
  for (const int64_t size : shape) sizes.push_back(std::to_string(size));
  return "[" + join(sizes, separator) + "]";
}

std::string string_literal(std::string_view text) {
  std::string literal = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\') literal += '\\';
    literal += c;
  }
  return literal + '"';
}

}  // namespace pliant::interop
