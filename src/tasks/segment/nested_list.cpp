#include "tasks/segment/nested_list.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <string>

#include "base/fail.h"

namespace pliant {
namespace {

constexpr int kMostDepth = 8;

/// What word processors, web pages and other keyboards put in place of plain characters.
constexpr std::pair<std::string_view, std::string_view> kLookalikes[] = {
    {"\uFEFF", ""},  {"\u00A0", " "}, {"\u202F", " "}, {"\u2009", " "}, {"\u200B", ""},
    {"\u3000", " "}, {"\u2212", "-"}, {"\uFF0C", ","}, {"\r\n", "\n"},  {"\r", "\n"},
    {"\t", " "},     {"\"", " "},     {"'", " "}};

/// What NumPy and PyTorch print after the numbers.
constexpr std::string_view kKeywords[] = {"dtype=", "device=", "grad_fn=", "requires_grad="};

/// The length of a name such as np.float32 or tensor at the start of `text`, if a round bracket follows it, or else 0.
size_t wrapper_length(std::string_view text) {
  const size_t length = text.find_first_not_of("abcdefghijklmnopqrstuvwxyzT.0123456789");
  if (length == std::string_view::npos || text[length] != '(') return 0;
  std::string_view name = text.substr(0, length);
  for (const std::string_view library : {"np.", "numpy.", "torch."}) {
    if (name.starts_with(library)) name.remove_prefix(library.size());
  }
  constexpr std::string_view kWrappers[] = {"array", "tensor", "Tensor", "float", "int", "uint"};
  return std::ranges::count(kWrappers, name.substr(0, name.find_first_of("0123456789"))) > 0 ? length : 0;
}

std::string plain_spelling(std::string_view text) {
  std::string plain;
  while (!text.empty()) {
    const auto* match =
        std::ranges::find_if(kLookalikes, [&](const auto& pair) { return text.starts_with(pair.first); });
    const bool found = match != std::end(kLookalikes);
    plain += found ? match->second : text.substr(0, 1);
    text.remove_prefix(found ? match->first.size() : 1);
  }
  // Where nothing else separates the numbers, semicolons do: a spreadsheet in a European language wrote them.
  if (plain.find_first_of(", ") == std::string::npos) std::ranges::replace(plain, ';', ',');
  return plain;
}

class Parser {
 public:
  explicit Parser(std::string_view text) : rest_(text) {}

  NestedList parse() {
    NestedList rows;
    for (skip(" \n;,"); !rest_.empty(); skip(" \n;,")) {
      NestedList row = items_until(";\n", " ", 0);
      if (row.items.size() == 1 && !row.items[0].number) row = NestedList(std::move(row.items[0]));
      rows.items.push_back(std::move(row));
    }
    return rows.items.size() == 1 ? std::move(rows.items[0]) : std::move(rows);
  }

 private:
  void skip(std::string_view characters) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(characters), rest_.size()));
  }

  bool take(char character) {
    if (!rest_.starts_with(character)) return false;
    rest_.remove_prefix(1);
    return true;
  }

  [[noreturn]] void fail_here(std::string_view expected) const {
    if (rest_.empty()) fail("expected {} at the end", expected);
    fail("expected {} at '{}'", expected, rest_.substr(0, std::min<size_t>(rest_.find('\n'), 20)));
  }

  NestedList items_until(std::string_view enders, std::string_view blanks, int depth) {
    NestedList list;
    for (skip(blanks); !rest_.empty() && enders.find(rest_.front()) == std::string_view::npos; skip(blanks)) {
      if (std::ranges::any_of(kKeywords, [&](std::string_view keyword) { return rest_.starts_with(keyword); })) {
        rest_.remove_prefix(std::min(rest_.find(')'), rest_.size()));
        break;
      }
      list.items.push_back(item(depth));
      skip(blanks);
      take(',');
    }
    return list;
  }

  NestedList item(int depth) {
    rest_.remove_prefix(wrapper_length(rest_));
    const char closer = take('[') ? ']' : take('(') ? ')' : '\0';
    if (closer == '\0') return {.number = number()};
    if (depth == kMostDepth) fail("the brackets are nested more than {} deep", kMostDepth);
    NestedList list = items_until("])", " \n", depth + 1);
    if (!take(closer)) fail_here(fmt::format("'{}'", closer));
    // As in Python, round brackets around one item add no level.
    const bool wraps = closer == ')' && list.items.size() == 1;
    return wraps ? std::move(list.items[0]) : std::move(list);
  }

  double number() {
    take('+');
    double value = 0;
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
    const auto length = static_cast<size_t>(end - rest_.data());
    const bool whole = length == rest_.size() || std::string_view(" \n,;])").find(*end) != std::string_view::npos;
    if (error != std::errc() || !whole || !std::isfinite(value)) fail_here("a number");
    rest_.remove_prefix(length);
    return value;
  }

  std::string_view rest_;
};

}  // namespace

int NestedList::depth() const {
  int deepest = 0;
  for (const NestedList& item : items) deepest = std::max(deepest, item.depth());
  return number ? 0 : deepest + 1;
}

NestedList parse_nested_list(std::string_view text) { return Parser(plain_spelling(text)).parse(); }

}  // namespace pliant
