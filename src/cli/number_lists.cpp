#include "cli/number_lists.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <span>

#include "base/fail.h"
#include "base/parse_number.h"

namespace pliant::cli {
namespace {

using Spellings = std::span<const std::string_view>;

constexpr auto kBlanks =
    std::to_array<std::string_view>({" ", "\t", "\r", "\n", "\u00a0", "\u2009", "\u200b", "\u202f", "\u3000", "\ufeff",
                                     "\"", "'", "`", "\u2018", "\u2019", "\u201c", "\u201d"});
constexpr auto kSeparators = std::to_array<std::string_view>({"x", "X", ",", ";", "*", "\u00d7", "\u2715", "\uff0c"});
constexpr auto kWrappers = std::to_array<std::pair<std::string_view, std::string_view>>(
    {{"torch.Size(", ")"}, {"[", "]"}, {"(", ")"}, {"{", "}"}});

/// The length of the spelling that `text` starts with, or 0.
size_t leading(std::string_view text, Spellings spellings) {
  for (const std::string_view spelling : spellings) {
    if (text.starts_with(spelling)) return spelling.size();
  }
  return 0;
}

size_t trailing(std::string_view text, Spellings spellings) {
  for (const std::string_view spelling : spellings) {
    if (text.ends_with(spelling)) return spelling.size();
  }
  return 0;
}

std::string_view unwrap(std::string_view text) {
  for (size_t before = 0; before != text.size();) {
    before = text.size();
    text = trim_blanks(text);
    for (const auto& [open, close] : kWrappers) {
      if (text.size() < open.size() + close.size() || !text.starts_with(open) || !text.ends_with(close)) continue;
      text = text.substr(open.size(), text.size() - open.size() - close.size());
    }
  }
  return text;
}

std::vector<std::string_view> split(std::string_view text, Spellings separators) {
  std::vector<std::string_view> items;
  size_t start = 0;
  for (size_t at = 0; at < text.size();) {
    const size_t length = leading(text.substr(at), separators);
    if (length > 0) items.push_back(trim_blanks(text.substr(start, at - start)));
    at += std::max<size_t>(length, 1);
    if (length > 0) start = at;
  }
  items.push_back(trim_blanks(text.substr(start)));
  return items;
}

/// Blanks separate only where nothing else does, so that "1x3x1 024" is refused and not read as four sizes.
std::vector<std::string_view> list_items(std::string_view text) {
  text = unwrap(text);
  if (text.ends_with(',')) text.remove_suffix(1);  // Python writes (3,).
  std::vector<std::string_view> items = split(text, kSeparators);
  const auto commas = static_cast<size_t>(std::ranges::count(text, ','));
  if (commas > 0 && commas + 1 < items.size()) fail("'{}' mixes commas with other separators; use one kind", text);
  if (items.size() > 1) return items;
  items = split(text, kBlanks);
  std::erase(items, std::string_view{});
  return items;
}

}  // namespace

std::string_view trim_blanks(std::string_view text) {
  while (const size_t length = leading(text, kBlanks)) text.remove_prefix(length);
  while (const size_t length = trailing(text, kBlanks)) text.remove_suffix(length);
  return text;
}

Shape parse_shape(std::string_view text) {
  if (trim_blanks(text).empty()) fail("a shape is empty; write it as 1x3x608x456, or as 'scalar'");
  Shape shape;
  if (trim_blanks(text) == "scalar") return shape;
  for (const std::string_view item : list_items(text)) {
    int64_t size = 0;
    const std::errc error = parse_number(item.ends_with(".0") ? item.substr(0, item.size() - 2) : item, size);
    if (item.empty()) fail("'{}' is not a shape: a size is missing; write it as 1x3x608x456", text);
    if (error == std::errc::result_out_of_range) fail("'{}' is not a shape: {} is too large", text, item);
    if (error != std::errc{}) fail("'{}' is not a shape: '{}' is not a size; write it as 1x3x608x456", text, item);
    if (size < 0) fail("'{}' is not a shape: {} is negative; give the size that you will use", text, size);
    shape.push_back(size);
  }
  return shape;
}

std::vector<double> parse_values(std::string_view text) {
  if (trim_blanks(text).empty()) fail("a list of values is empty; write it as 48,64");
  std::vector<double> values;
  for (const std::string_view item : list_items(text)) {
    double value = 0;
    if (parse_number(item, value) != std::errc{} || !std::isfinite(value)) {
      fail("'{}' is not a list of values: '{}' is not a number; write it as 48,64", text, item);
    }
    values.push_back(value);
  }
  return values;
}

}  // namespace pliant::cli
