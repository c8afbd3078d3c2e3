#include "interop/profile/literal.h"

#include <algorithm>
#include <cctype>
#include <utility>

#include "base/fail.h"
#include "base/text.h"

namespace pliant::interop {
namespace {

constexpr int kMostNesting = 64;
constexpr std::string_view kOpening = "([{";
constexpr std::string_view kClosing = ")]}";

bool is_among(char c, std::string_view set) { return set.find(c) != std::string_view::npos; }
bool is_word_character(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) != 0 || is_among(c, "_.-") || (c & 0x80) != 0;
}

/// The length of the string that `text` starts with. 0 if none does: a quote that its line leaves open is an
/// apostrophe.
size_t string_length(std::string_view text) {
  if (text.empty() || !is_among(text[0], "'\"")) return 0;
  if (text.starts_with("'''") || text.starts_with(R"(""")")) {
    const size_t end = text.find(text.substr(0, 3), 3);
    if (end != std::string_view::npos) return end + 3;
  }
  for (size_t at = 1; at < text.size() && text[at] != '\n'; at += text[at] == '\\' ? 2 : 1) {
    if (text[at] == text[0]) return at + 1;
  }
  return 0;
}

std::string unescaped(std::string_view text) {
  std::string plain;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '\\' && at + 1 < text.size() && is_among(text[at + 1], "\\'\"/")) ++at;
    plain += text[at];
  }
  return plain;
}

class Parser {
 public:
  explicit Parser(std::string_view text) : text_(without_comments(text)) {}

  Literal parse() {
    Literal all{.end = text_.size()};
    read_items(all, 0);
    if (at_ < text_.size()) fail("line {}: '{}' closes nothing", line_, text_[at_]);
    return all;
  }

 private:
  void advance(size_t count) {
    for (; count > 0; --count) line_ += text_[at_++] == '\n' ? 1 : 0;
  }

  /// The next character that is not blank, or 0 at the end.
  char peek() {
    while (at_ < text_.size() && (static_cast<unsigned char>(text_[at_]) <= ' ' || text_[at_] == '\\')) advance(1);
    return at_ < text_.size() ? text_[at_] : '\0';
  }

  void read_items(Literal& group, int depth) {
    while (peek() != 0 && !is_among(peek(), kClosing)) {
      if (is_among(peek(), ",;")) {
        advance(1);
        continue;
      }
      Literal item = read_value(depth);
      const bool is_name = item.kind != Literal::kGroup && !whole_number(item.text);
      const bool is_assigned = item.kind != Literal::kGroup && is_among(peek(), ":=");
      if (is_assigned) advance(1);
      const bool has_value =
          is_assigned ? peek() != 0 && !is_among(peek(), ")]},;") : is_name && is_among(peek(), "[{");
      if (has_value) {
        const Literal key = std::exchange(item, read_value(depth));
        item.key = key.text.substr(key.kind == Literal::kWord ? key.text.rfind('.') + 1 : 0);
        item.key_begin = key.begin;
      }
      group.items.push_back(std::move(item));
    }
  }

  Literal read_value(int depth) {
    Literal value{.key_begin = at_, .begin = at_, .line = line_};
    if (const size_t length = string_length(std::string_view(text_).substr(at_))) {
      value.kind = Literal::kString;
      value.text = unescaped(std::string_view(text_).substr(at_ + 1, length - 2));
      advance(length);
    } else if (is_among(text_[at_], kOpening)) {
      read_group(value, depth);
    } else {
      do advance(1);
      while (is_word_character(text_[value.begin]) && is_word_character(text_[at_]));
      value.kind = Literal::kWord;
      value.text = text_.substr(value.begin, at_ - value.begin);
      if (text_[at_] == '(') read_group(value, depth);
    }
    value.end = at_;
    return value;
  }

  void read_group(Literal& group, int depth) {
    if (depth == kMostNesting) fail("line {}: brackets are nested more than {} deep", line_, kMostNesting);
    const char opening = text_[at_];
    advance(1);
    group.kind = Literal::kGroup;
    read_items(group, depth + 1);
    if (peek() == 0) fail("line {}: '{}' is never closed", group.line, opening);
    if (peek() != kClosing[kOpening.find(opening)]) {
      fail("line {}: '{}' does not close the '{}' of line {}", line_, peek(), opening, group.line);
    }
    advance(1);
  }

  std::string text_;
  size_t at_ = 0;
  size_t line_ = 1;
};

}  // namespace

const Literal* Literal::item(std::string_view name) const {
  const auto found = std::ranges::find(items.rbegin(), items.rend(), name, &Literal::key);
  return found != items.rend() ? &*found : nullptr;
}

std::vector<const Literal*> Literal::groups() const {
  if (kind != kGroup) return {};
  std::vector<const Literal*> all{this};
  for (const Literal& each : items) {
    for (const Literal* inner : each.groups()) all.push_back(inner);
  }
  return all;
}

int64_t Literal::number() const {
  if (kind == kGroup) fail("line {}: expected a whole number, not a list", line);
  const std::optional<int64_t> value = whole_number(text);
  if (!value)
    fail("line {}: '{}' is not a whole number; pliant runs no code, so write the sizes out", line, text.substr(0, 80));
  return *value;
}

Shape Literal::shape() const {
  if (kind != kGroup)
    fail("line {}: '{}' is not a list of sizes; pliant runs no code, so write them out", line, text.substr(0, 80));
  if (!text.empty() && items.size() == 1 && items[0].kind == kGroup) return items[0].shape();  // torch.Size([...])
  Shape sizes;
  for (const Literal& each : items) sizes.push_back(each.number());
  return sizes;
}

Literal parse_literals(std::string_view text) { return Parser(text).parse(); }

std::string without_comments(std::string_view text) {
  std::string kept(text);
  for (size_t at = 0; at < text.size();) {
    const std::string_view rest = text.substr(at);
    const bool follows_blank = at == 0 || is_among(text[at - 1], " \t\n,");
    if (rest[0] == '#' || (follows_blank && rest.starts_with("//"))) {
      for (; at < text.size() && text[at] != '\n'; ++at) kept[at] = ' ';
    } else {
      at += std::max<size_t>(string_length(rest), 1);
    }
  }
  return kept;
}

}  // namespace pliant::interop
