#include <algorithm>
#include <cctype>
#include <map>

#include "base/fail.h"
#include "base/text.h"
#include "interop/plain_text.h"
#include "interop/profile/profile.h"

namespace pliant::interop {
namespace {

struct Flag {
  std::string_view name;
  Syntax syntax;
  Corner corner;
};

constexpr Flag kFlags[] = {
    {"--minShapes", Syntax::kTrtexec, kMin},         {"--optShapes", Syntax::kTrtexec, kOpt},
    {"--maxShapes", Syntax::kTrtexec, kMax},         {"--shapes", Syntax::kTrtexec, kRun},
    {"--trt-min-shapes", Syntax::kPolygraphy, kMin}, {"--trt-opt-shapes", Syntax::kPolygraphy, kOpt},
    {"--trt-max-shapes", Syntax::kPolygraphy, kMax}, {"--input-shapes", Syntax::kPolygraphy, kRun},
    {"--min-scale", Syntax::kMmdet2trtFlags, kMin},  {"--opt-scale", Syntax::kMmdet2trtFlags, kOpt},
    {"--max-scale", Syntax::kMmdet2trtFlags, kMax}};

const Flag* flag_of(std::string_view word) {
  const Flag* flag = std::ranges::find(kFlags, word.substr(0, word.find('=')), &Flag::name);
  return flag != std::end(kFlags) ? flag : nullptr;
}

/// trtexec's --profile=N.
std::optional<int64_t> profile_number(std::string_view word) {
  constexpr std::string_view kPrefix = "--profile=";
  return word.starts_with(kPrefix) ? whole_number(word.substr(kPrefix.size())) : std::nullopt;
}

std::string_view unquoted(std::string_view text) {
  text = trimmed(text);
  const bool is_quoted = text.size() >= 2 && (text[0] == '\'' || text[0] == '"') && text.back() == text[0];
  return is_quoted && text.find(text[0], 1) == text.size() - 1 ? text.substr(1, text.size() - 2) : text;
}

/// Splits at the commas and blanks that are outside quotes and brackets and come after a whole NAME:SHAPE.
std::vector<std::string_view> entries_of(std::string_view text) {
  std::vector<std::string_view> entries;
  size_t start = 0;
  int depth = 0;
  char quote = 0;
  bool has_name = false;
  bool has_shape = false;
  for (size_t at = 0; at <= text.size(); ++at) {
    const char c = at < text.size() ? text[at] : ',';
    const bool is_blank = std::isspace(static_cast<unsigned char>(c)) != 0;
    if (quote != 0 && at < text.size()) {
      if (c == quote) quote = 0;
    } else if (c == '\'' || c == '"') {
      quote = c;
    } else if (at == text.size() || (depth == 0 && (c == ',' || (is_blank && has_shape)))) {
      if (const auto entry = trimmed(text.substr(start, at - start)); !entry.empty()) entries.push_back(entry);
      start = at + 1;
      has_name = has_shape = false;
    } else {
      depth += (c == '[' || c == '(') - (c == ']' || c == ')');
      has_shape = c != ':' && (has_shape || (has_name && !is_blank));
      has_name = has_name || c == ':';
    }
  }
  return entries;
}

std::optional<Shape> shape_of(std::string_view text) {
  text = trimmed(text);
  const bool is_list = (text.starts_with('[') && text.ends_with(']')) || (text.starts_with('(') && text.ends_with(')'));
  std::string sizes(is_list ? trimmed(text.substr(1, text.size() - 2)) : text);
  if (is_list && sizes.ends_with(',')) sizes.pop_back();
  if (sizes.empty() || sizes == "scalar") return Shape{};
  std::ranges::replace(sizes, 'X', 'x');
  Shape shape;
  for (const std::string_view part : split(sizes, is_list ? ',' : 'x')) {
    const std::optional<int64_t> size = whole_number(part);
    if (!size) return std::nullopt;
    shape.push_back(*size);
  }
  return shape;
}

void add_shapes(Profile& profile, const Flag& flag, const std::string& value) {
  if (flag.syntax == Syntax::kMmdet2trtFlags) {
    std::string sizes(trimmed(value));
    std::ranges::replace(sizes, ' ', 'x');
    range_named(profile, "").shapes[flag.corner] = shape_of(sizes);
    if (!profile[0].shapes[flag.corner])
      fail("{} {}: expected sizes, as in {} 1 3 320 320", flag.name, value, flag.name);
    return;
  }
  for (const auto& [name, shape] : read_shape_list(value, flag.name)) {
    std::optional<Shape>& slot = range_named(profile, name).shapes[flag.corner];
    if (slot && *slot != shape)
      fail("{} gives '{}' twice: {} and {}", flag.name, name, to_string(*slot), to_string(shape));
    slot = shape;
  }
}

/// In Polygraphy a shape that is left out is the one named last: by the corner before, the profile before, or the run.
void carry_forward(std::vector<Profile>& list) {
  std::map<std::string, Shape> last;
  for (const InputRange& range : list[0]) {
    if (range.shapes[kRun]) last[range.name] = *range.shapes[kRun];
  }
  for (Profile& profile : list) {
    for (const Corner corner : kCorners) {
      for (const InputRange& range : profile) {
        if (range.shapes[corner]) last[range.name] = *range.shapes[corner];
      }
      for (const auto& [name, shape] : last) {
        InputRange& range = range_named(profile, name);
        range.is_default[corner] = !range.shapes[corner];
        range.shapes[corner] = shape;
      }
    }
  }
}

}  // namespace

InputRange& range_named(Profile& profile, const std::string& name) {
  const auto found = std::ranges::find(profile, name, &InputRange::name);
  return found != profile.end() ? *found : profile.emplace_back(InputRange{.name = name});
}

void fill_corners(InputRange& range) {
  for (const Corner corner : kCorners) range.is_default[corner] = !range.states(corner);
  auto& [min, opt, max, run] = range.shapes;
  if (!opt) opt = max ? max : min ? min : run;
  if (!min) min = opt;
  if (!max) max = opt;
}

std::vector<std::pair<std::string, Shape>> read_shape_list(std::string_view text, std::string_view source) {
  const std::string_view example = flag_of(source) != nullptr && flag_of(source)->syntax == Syntax::kPolygraphy
                                       ? "images:[1,3,608,608]"
                                       : "images:1x3x608x608";
  std::vector<std::pair<std::string, Shape>> shapes;
  bool takes_more_sizes = false;  // images:1,3,608,456 comes as four entries
  for (const std::string_view entry : entries_of(unquoted(text))) {
    if (const std::optional<int64_t> size = whole_number(entry); size && takes_more_sizes) {
      shapes.back().second.push_back(*size);
      continue;
    }
    const size_t colon = entry.rfind(':');
    const auto shape = colon != std::string_view::npos && colon > 0 ? shape_of(entry.substr(colon + 1)) : std::nullopt;
    if (!shape) fail("{}: '{}' is not an input's name and its sizes, as in {}", source, entry.substr(0, 200), example);
    shapes.emplace_back(unquoted(entry.substr(0, colon)), *shape);
    takes_more_sizes = whole_number(entry.substr(colon + 1)).has_value();
  }
  if (shapes.empty()) fail("{} needs an input's name and its sizes, as in {}", source, example);
  return shapes;
}

size_t profile_flag_length(std::span<const std::string> words) {
  if (profile_number(words[0])) return 1;
  const Flag* flag = flag_of(words[0]);
  if (flag == nullptr) return 0;
  size_t length = 1;
  for (; length < words.size() && !words[length].starts_with("--"); ++length) {
    const std::string& word = words[length];
    const std::string& before = words[length - 1];
    const bool is_awaited =
        before == flag->name || before.ends_with(',') || before.ends_with(':') || before.ends_with('=');
    const bool is_more =
        flag->syntax == Syntax::kMmdet2trtFlags ? whole_number(word).has_value() : word.find(":[") != std::string::npos;
    if (!is_awaited && !is_more) break;
  }
  return length;
}

Profiles read_profile_flags(std::span<const std::string> words) {
  std::map<int64_t, Profile> numbered;
  std::array<int64_t, 4> uses{};
  int64_t current = 0;
  const Flag* first = nullptr;
  for (size_t length = 0; !words.empty(); words = words.subspan(std::max<size_t>(length, 1))) {
    length = profile_flag_length(words);
    current = profile_number(words[0]).value_or(current);
    const Flag* flag = flag_of(words[0]);
    if (flag == nullptr) continue;
    if (first == nullptr) first = flag;
    if (flag->syntax != first->syntax)
      fail("{} and {} are flags of different tools; use one tool's", first->name, flag->name);
    std::string value = words[0].substr(std::min(flag->name.size() + 1, words[0].size()));
    for (const std::string& word : words.subspan(1, length - 1)) value += " " + word;
    const int64_t number = flag->corner == kRun                  ? 0
                           : flag->syntax == Syntax::kPolygraphy ? uses[flag->corner]++
                                                                 : current;
    add_shapes(numbered[number], *flag, plain_text(value));
  }
  if (first == nullptr) return {};

  Profiles profiles{.syntax = first->syntax};
  for (auto& [number, profile] : numbered) {
    if (number != std::ssize(profiles.list))
      fail("--profile={} has shapes, but profile {} has none", number, profiles.list.size());
    if (profiles.syntax == Syntax::kTrtexec) std::ranges::for_each(profile, fill_corners);
    profiles.list.push_back(std::move(profile));
  }
  if (profiles.syntax == Syntax::kPolygraphy) carry_forward(profiles.list);
  return profiles;
}

}  // namespace pliant::interop
