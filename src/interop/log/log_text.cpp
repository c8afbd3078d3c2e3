#include "interop/log/log_text.h"

#include <algorithm>
#include <utility>

#include "base/letter_case.h"
#include "base/text.h"
#include "interop/plain_text.h"

namespace pliant::interop {
namespace {

constexpr size_t kLongestField = 300;
constexpr size_t kLongestGap = 400;
constexpr size_t kNarrowestTerminal = 20;
constexpr size_t kMostShapes = 200;
constexpr size_t kNowhere = std::string_view::npos;

/// What JSON loggers and web pages make of a message's characters.
constexpr std::pair<std::string_view, std::string_view> kEscapes[] = {
    {"\\n", " "},     {"\\r", " "},     {"\\t", " "},   {"\\\"", "\""},   {"\\'", "'"},     {"&lt;", "<"},
    {"&gt;", ">"},    {"&quot;", "\""}, {"&#39;", "'"}, {"\\u003c", "<"}, {"\\u003e", ">"}, {"\\u003d", "="},
    {"\\u0027", "'"}, {"\\_", "_"},     {"\\[", "["},   {"\\]", "]"},     {"\\*", "*"}};
constexpr std::string_view kErrorMarks[] = {
    "[E]", "[F]", "ERROR", "Error Code", "Error:", "error:", "Exception:", "[E:onnxruntime", "UNAVAILABLE:"};

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_among(char c, std::string_view set) { return set.find(c) != kNowhere; }

/// Whether `text` starts as `form` does, where a 9 stands for any digit.
bool starts_like(std::string_view text, std::string_view form) {
  return text.size() >= form.size() && std::equal(form.begin(), form.end(), text.begin(),
                                                  [](char f, char c) { return f == '9' ? is_digit(c) : f == c; });
}

bool starts_message(std::string_view line) {
  return starts_like(line, "[99/99/") || starts_like(line, "9999-99-99") || line.starts_with("[TensorRT]") ||
         (!line.empty() && is_among(line[0], "IWEF") && starts_like(line.substr(1), "9999 99:"));
}

/// Drops what mail, Docker Compose and container runtimes put before every line, even in the middle of a message.
std::string_view without_margin(std::string_view line) {
  while (line.starts_with("> ") || line.starts_with(">> ")) line.remove_prefix(line.find(' ') + 1);
  const size_t word = line.find(' ');
  const size_t next = line.find_first_not_of(' ', word);
  if (next != kNowhere && word > 0 && line.substr(next).starts_with("| ")) line.remove_prefix(next + 2);
  if (starts_like(line, "9999-99-99T99:") && line.find(' ') != kNowhere) line.remove_prefix(line.find(' ') + 1);
  for (const std::string_view stream : {"stdout F ", "stderr F ", "stdout P ", "stderr P "}) {
    if (line.starts_with(stream)) line.remove_prefix(stream.size());
  }
  return line;
}

std::string unescaped(std::string_view text) {
  std::string plain;
  while (!text.empty()) {
    const auto* escape =
        !is_among(text[0], "\\&")
            ? std::end(kEscapes)
            : std::ranges::find_if(kEscapes, [&](const auto& pair) { return text.starts_with(pair.first); });
    plain += escape != std::end(kEscapes) ? escape->second : text.substr(0, 1);
    text.remove_prefix(escape != std::end(kEscapes) ? escape->first.size() : 1);
  }
  return plain;
}

/// The width of the terminal, if the lines look as if one had cut them: the longest all end in one column.
size_t wrap_width(const std::vector<std::string_view>& lines) {
  const size_t widest = std::ranges::max(lines, {}, &std::string_view::size).size();
  const auto full = std::ranges::count(lines, widest, &std::string_view::size);
  return widest >= kNarrowestTerminal && full >= 2 ? widest : kNowhere;
}

}  // namespace

struct LogText::Part {
  /// 0 for text, '.' for a gap, '*' for anything, else the field's mark.
  char kind = 0;
  std::string text;
};

LogText::LogText(std::string_view raw) {
  const std::string text = plain_text(raw);
  const std::vector<std::string_view> lines = split(text, '\n');
  const size_t width = wrap_width(lines);
  for (size_t i = 0; i < lines.size(); ++i) {
    const size_t first = i;
    std::string line(without_margin(lines[i]));
    while (lines[i].size() == width && i + 1 < lines.size() && !starts_message(without_margin(lines[i + 1]))) {
      line += without_margin(lines[++i]);
    }
    line_starts_.resize(i + 1);
    line_starts_[first] = dense_.size();
    add_line(unescaped(line), first + 1);
    std::fill(line_starts_.begin() + static_cast<ptrdiff_t>(first) + 1, line_starts_.end(), dense_.size());
  }
  lower_ = lower_case(dense_);
}

void LogText::add_line(std::string_view line, size_t number) {
  const size_t begin = dense_.size();
  char gap = '\n';
  for (const char c : line) {
    if (static_cast<unsigned char>(c) <= ' ') {
      gap = gap == '\n' ? gap : ' ';
    } else {
      dense_ += c;
      gaps_ += std::exchange(gap, 0);
    }
  }
  const bool is_error =
      (line.starts_with('E') && starts_message(line)) ||
      std::ranges::any_of(kErrorMarks, [&](std::string_view mark) { return line.find(mark) != kNowhere; });
  if (is_error)
    error_lines_.push_back({number, std::string(trimmed(line).substr(0, kLongestField)), begin, dense_.size()});
}

size_t LogText::line_number(size_t place) const {
  return static_cast<size_t>(std::ranges::upper_bound(line_starts_, place) - line_starts_.begin());
}

std::vector<LogText::Part> LogText::parts_of(std::string_view pattern) {
  std::vector<Part> parts;
  for (size_t at = 0; at < pattern.size(); ++at) {
    if (pattern[at] == '{') {
      const bool is_marked = is_among(pattern[at + 1], "#[<>");
      const size_t name = at + (is_marked ? 2 : 1);
      const char kind = is_marked ? pattern[at + 1] : '*';
      at = pattern.find('}', at);
      parts.push_back({kind, std::string(pattern.substr(name, at - name))});
    } else if (pattern.substr(at).starts_with("...")) {
      parts.push_back({'.'});
      at += 2;
    } else if (pattern[at] != ' ') {
      if (parts.empty() || parts.back().kind != 0) parts.emplace_back();
      parts.back().text += lower_case(pattern[at]);
    }
  }
  return parts;
}

std::vector<LogText::Match> LogText::find(std::string_view pattern) const {
  const std::vector<Part> parts = parts_of(pattern);
  const size_t first = parts[0].kind == '<' ? 1 : 0;
  std::vector<Match> matches;
  for (size_t at = lower_.find(parts[first].text); at != kNowhere; at = lower_.find(parts[first].text, at + 1)) {
    Match found{.begin = at};
    if (!match(parts, first, at, found)) continue;
    if (first == 1) {
      found.fields[parts[0].text] = name_before(at);
      found.begin -=
          static_cast<size_t>(std::ranges::count_if(found.fields[parts[0].text], [](char c) { return c != ' '; }));
    }
    at = found.end - 1;
    matches.push_back(std::move(found));
  }
  return matches;
}

bool LogText::match(const std::vector<Part>& parts, size_t part, size_t at, Match& found) const {
  if (part == parts.size()) {
    found.end = at;
    return true;
  }
  const auto& [kind, text] = parts[part];
  const std::string_view rest = std::string_view(lower_).substr(at, kLongestGap);
  const auto take = [&, &name = text](size_t length) {
    if (!match(parts, part + 1, at + length, found)) return false;
    std::string& field = found.fields[name];
    for (size_t i = at; i < at + length; ++i) field += (gaps_[i] == ' ' && i > at ? " " : "") + dense_.substr(i, 1);
    return true;
  };
  switch (kind) {
    case 0: return rest.starts_with(text) && match(parts, part + 1, at + text.size(), found);
    case '#': return match_number(parts, part, at, found);
    case '>': {
      const size_t length = name_after(at).size();
      return length > 0 && take(length);
    }
    case '[': {
      const size_t end = rest.find_first_not_of("0123456789,-", 1);
      return end != kNowhere && is_among(rest[0], "[{(") && is_among(rest[end], "]})") && take(end + 1);
    }
    default: break;
  }
  for (size_t length = kind == '.' ? 0 : 1; length < std::min(rest.size(), kind == '.' ? kLongestGap : kLongestField);
       ++length) {
    if (kind == '.' ? match(parts, part + 1, at + length, found) : take(length)) return true;
  }
  return false;
}

/// A number ends at a blank. It goes on past a line break only if the pattern fails otherwise.
bool LogText::match_number(const std::vector<Part>& parts, size_t part, size_t at, Match& found) const {
  constexpr size_t kMostDigits = 18;
  if (at >= dense_.size() || (at > 0 && gaps_[at] == 0 && is_digit(dense_[at - 1]))) return false;
  for (size_t end = at + (dense_[at] == '-' ? 1 : 0); is_digit(dense_[end]) && end - at < kMostDigits;) {
    ++end;
    if (is_digit(dense_[end]) && gaps_[end] == 0) continue;
    if (match(parts, part + 1, end, found)) {
      found.fields[parts[part].text] = dense_.substr(at, end - at);
      return true;
    }
    if (gaps_[end] == ' ') break;
  }
  return false;
}

std::string LogText::name_before(size_t at) const {
  const size_t limit = at - std::min(at, kLongestField);
  const std::string_view before = std::string_view(dense_).substr(limit, at - limit);
  // What TensorRT calls a layer that has no name: (Unnamed Layer* 214) [Concatenation]
  constexpr std::string_view kUnnamed = "(UnnamedLayer*";
  if (const size_t start = before.rfind(kUnnamed); before.ends_with(']') && start != kNowhere) {
    const std::string_view rest = before.substr(start + kUnnamed.size());
    const size_t close = rest.find(")[");
    if (close != kNowhere && rest.find(']') == rest.size() - 1) {
      return "(Unnamed Layer* " + std::string(rest.substr(0, close + 1)) + " " + std::string(rest.substr(close + 1));
    }
  }
  size_t begin = at;
  while (begin > limit && !is_among(dense_[begin - 1], "(]\"'") && (begin == at || gaps_[begin] == 0)) --begin;
  return dense_.substr(begin, at - begin);
}

std::string LogText::name_after(size_t at) const {
  size_t end = at;
  while (end < std::min(dense_.size(), at + kLongestField) && !is_among(dense_[end], ",)\"'") &&
         (end == at || gaps_[end] == 0))
    ++end;
  while (end > at && is_among(dense_[end - 1], ".:")) --end;
  return dense_.substr(at, end - at);
}

std::vector<Shape> LogText::shapes() const {
  std::vector<Shape> found;
  for (size_t at = 0; at < dense_.size() && found.size() < kMostShapes; ++at) {
    if (!is_digit(dense_[at])) continue;
    const size_t begin = at;
    const auto goes_on = [&] {
      return is_among(dense_[at], ",x") || (is_digit(dense_[at]) && (gaps_[at] == 0 || dense_[at - 1] == ','));
    };
    while (++at < dense_.size() && goes_on()) continue;
    const Shape shape = numbers_in(std::string_view(dense_).substr(begin, at - begin));
    if (shape.size() > 1 && std::ranges::count(found, shape) == 0) found.push_back(shape);
    --at;
  }
  return found;
}

Shape numbers_in(std::string_view list) {
  Shape numbers;
  for (size_t at = list.find_first_of("-0123456789"); at != kNowhere; at = list.find_first_of("-0123456789", at)) {
    const size_t end = list.find_first_not_of("0123456789", at + 1);
    numbers.push_back(whole_number(list.substr(at, end - at)).value_or(-1));
    at = end;
  }
  return numbers;
}

}  // namespace pliant::interop
