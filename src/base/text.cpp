#include "base/text.h"

#include <algorithm>
#include <cctype>
#include <numeric>

#include "base/letter_case.h"
#include "base/parse_number.h"

namespace pliant {
namespace {

/// A number for each UTF-8 character, whatever its case.
std::u32string letters_of(std::string_view text) {
  std::u32string letters;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(lower_case(c));
    if ((byte & 0xC0) != 0x80 || letters.empty()) letters.push_back(0);
    letters.back() = letters.back() << 8 | byte;
  }
  return letters;
}

}  // namespace

size_t edit_distance(std::string_view first, std::string_view second) {
  const std::u32string a = letters_of(first);
  const std::u32string b = letters_of(second);
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), size_t{0});
  for (const char32_t from : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j <= b.size(); ++j) {
      const size_t replaced = diagonal + (from == b[j - 1] ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

std::string join(const std::vector<std::string>& parts, std::string_view separator) {
  std::string text;
  for (size_t i = 0; i < parts.size(); ++i) text.append(i == 0 ? "" : separator).append(parts[i]);
  return text;
}

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kBlanks = " \t\r\n";
  const size_t first = text.find_first_not_of(kBlanks);
  return first == std::string_view::npos ? "" : text.substr(first, text.find_last_not_of(kBlanks) + 1 - first);
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (size_t at = text.find(separator); at != std::string_view::npos; at = text.find(separator)) {
    parts.push_back(text.substr(0, at));
    text.remove_prefix(at + 1);
  }
  parts.push_back(text);
  return parts;
}

std::optional<int64_t> whole_number(std::string_view text) {
  int64_t number = 0;
  return parse_number(trimmed(text), number) == std::errc() ? std::optional(number) : std::nullopt;
}

std::string counted(size_t count, std::string_view noun) {
  return std::to_string(count) + " " + std::string(noun) + (count == 1 ? "" : "s");
}

std::string listed(std::vector<std::string> items, std::string_view last) {
  if (items.size() < 2) return join(items, "");
  const std::string tail = items.back();
  items.pop_back();
  return join(items, ", ") + " " + std::string(last) + " " + tail;
}

std::string quoted_list(const std::vector<std::string>& names) {
  std::vector<std::string> quoted;
  quoted.reserve(names.size());
  for (const std::string& name : names) quoted.push_back("'" + name + "'");
  return listed(std::move(quoted));
}

std::string shell_word(const std::string& word, std::string_view also_plain) {
  const std::string marks = "_-./:,=@%+" + std::string(also_plain);
  const auto is_safe = [&](unsigned char c) {
    return std::isalnum(c) != 0 || c >= 0x80 || marks.find(static_cast<char>(c)) != std::string::npos;
  };
  if (std::ranges::all_of(word, is_safe)) return word;
  std::string quoted = "'";
  for (const char c : word) quoted += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return quoted + "'";
}

std::string suggestion(std::string_view typed, const std::vector<std::string>& known) {
  const std::string* best = nullptr;
  size_t best_distance = std::max<size_t>(2, letters_of(typed).size() / 3) + 1;
  for (const std::string& name : known) {
    const size_t distance = edit_distance(typed, name);
    if (distance < best_distance && distance < letters_of(name).size()) {
      best = &name;
      best_distance = distance;
    }
  }
  return best != nullptr ? "; did you mean '" + *best + "'?" : "";
}

}  // namespace pliant
