#include <algorithm>
#include <cctype>
#include <map>

#include "base/fail.h"
#include "base/text.h"
#include "interop/plain_text.h"
#include "interop/profile/literal.h"
#include "interop/profile/profile.h"

namespace pliant::interop {
namespace {

using Groups = std::vector<const Literal*>;

/// The words of a shell script, or of a Python list of arguments.
std::vector<std::string> shell_words(std::string_view text) {
  std::vector<std::string> words(1);
  char quote = 0;
  const auto end_word = [&] {
    // A mark that continues the line, in sh, cmd or PowerShell.
    if (words.back().find_first_not_of("\\^`") == std::string::npos) words.back().clear();
    if (!words.back().empty()) words.emplace_back();
  };
  for (size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    const char next = at + 1 < text.size() ? text[at + 1] : '\n';
    if (c == '\\' && next == '\n') {
      ++at;
    } else if (c == '\\' && (next == '\'' || next == '"')) {
      words.back() += text[++at];
    } else if (c == '\n' || (quote == 0 && (c == ' ' || c == '\t' || c == ';'))) {
      quote = 0;
      end_word();
    } else if (c == quote) {
      quote = 0;
      if (next == ',' || next == ']') end_word();
    } else if (quote == 0 && (c == '\'' || c == '"')) {
      quote = c;
      if (next == '-') end_word();
    } else {
      words.back() += c;
    }
  }
  end_word();
  words.pop_back();
  return words;
}

/// The value of a provider option, in a dict, an assignment, a protobuf map or onnxruntime_perf_test's key|value.
std::optional<std::string_view> option_value(std::string_view text, const std::string& key) {
  size_t at = text.rfind(key);
  if (at == std::string_view::npos) return std::nullopt;
  at += key.size();
  if (at < text.size() && (text[at] == '"' || text[at] == '\'')) ++at;
  const auto skip_marks = [&] { text.remove_prefix(std::min(text.find_first_not_of("]:=|, \t\n", at), text.size())); };
  skip_marks();
  if (text.starts_with("value:") && trimmed(text.substr(6)).starts_with('"')) at = 6, skip_marks();
  if (text.starts_with('"') || text.starts_with('\'')) return text.substr(1, text.find(text[0], 1) - 1);
  return text.substr(0, text.find_first_of(" \t\n\"'"));
}

/// An input that is named again starts the next profile.
Profiles read_provider_options(std::string_view text) {
  Profiles profiles{.syntax = Syntax::kOnnxRuntime};
  for (const Corner corner : kCorners) {
    const std::string key = fmt::format("trt_profile_{}_shapes", kCornerNames[corner]);
    const std::optional<std::string_view> value = option_value(text, key);
    if (!value) continue;
    std::map<std::string, size_t> uses;
    for (const auto& [name, shape] : read_shape_list(*value, key)) {
      const size_t number = uses[name]++;
      if (number == profiles.list.size()) profiles.list.emplace_back();
      range_named(profiles.list[number], name).shapes[corner] = shape;
    }
  }
  return profiles;
}

/// {name: {min: ..., opt: ..., max: ...}}, where the keys end in `suffix`.
Profiles read_named_ranges(const Groups& groups, Syntax syntax, std::string_view suffix) {
  Profiles profiles{.syntax = syntax};
  for (const Literal* group : groups) {
    Profile profile;
    for (const Literal& entry : group->items) {
      InputRange range{.name = entry.key};
      for (const Corner corner : kCorners) {
        const Literal* shape = entry.item(fmt::format("{}{}", kCornerNames[corner], suffix));
        if (shape != nullptr) range.shapes[corner] = shape->shape();
      }
      if (range != InputRange{.name = entry.key}) profile.push_back(std::move(range));
    }
    if (!profile.empty()) profiles.list.push_back(std::move(profile));
  }
  return profiles;
}

Profiles read_polygraphy_calls(const Groups& groups) {
  Profiles profiles{.syntax = Syntax::kPolygraphyApi};
  for (const Literal* call : groups) {
    if (call->text == "Profile" || call->text.ends_with(".Profile")) profiles.list.emplace_back();
    if (!call->text.ends_with(".add") || call->items.size() != 4 || profiles.list.empty()) continue;
    const auto argument = [&](std::string_view key, size_t place) -> const Literal& {
      return call->item(key) != nullptr ? *call->item(key) : call->items[place];
    };
    InputRange& range = range_named(profiles.list.back(), argument("name", 0).text);
    for (const Corner corner : kCorners) range.shapes[corner] = argument(kCornerNames[corner], corner + 1).shape();
  }
  std::erase(profiles.list, Profile{});
  return profiles;
}

const Literal* last_group_named(const Groups& groups, std::string_view key) {
  const auto found = std::ranges::find(groups.rbegin(), groups.rend(), key, &Literal::key);
  return found != groups.rend() ? *found : nullptr;
}

/// The shapes in nested lists and dicts, in the order of torch2trt's flattener.
void collect_shapes(const Literal& nested, std::vector<Shape>& shapes) {
  if (std::ranges::count(nested.items, Literal::kGroup, &Literal::kind) == 0) return shapes.push_back(nested.shape());
  Groups items;
  for (const Literal& item : nested.items) {
    if (item.text != "None") items.push_back(&item);
  }
  std::ranges::sort(items, {}, [](const Literal* item) { return std::pair(item->key, item->begin); });
  for (const Literal* item : items) collect_shapes(*item, shapes);
}

Profiles read_torch2trt(const Groups& groups) {
  Profile profile;
  for (const Corner corner : kCorners) {
    std::vector<Shape> shapes;
    if (const Literal* nested = last_group_named(groups, fmt::format("{}_shapes", kCornerNames[corner]))) {
      collect_shapes(*nested, shapes);
    }
    profile.resize(std::max(profile.size(), shapes.size()));
    for (size_t input = 0; input < shapes.size(); ++input) profile[input].shapes[corner] = shapes[input];
  }
  std::ranges::for_each(profile, fill_corners);
  return profile.empty() ? Profiles{} : Profiles{Syntax::kTorch2trt, {profile}};
}

Profiles read_triples(const Groups& groups) {
  const Literal* list = last_group_named(groups, "opt_shape_param");
  const bool is_bare_list = groups[0]->items.size() == 1 && groups.size() >= 6 && groups[1]->key.empty() &&
                            groups[1]->text.empty() && groups[2]->key.empty();
  if (list == nullptr && is_bare_list) list = groups[1];
  if (list == nullptr || list->items.empty()) return {};
  Profile profile;
  for (const Literal& triple : list->items) {
    if (std::ranges::count(triple.items, Literal::kGroup, &Literal::kind) != 3 || triple.items.size() != 3) {
      fail("line {}: opt_shape_param needs three shapes for each input, as in [[min, opt, max]]", triple.line);
    }
    profile.push_back({.shapes = {triple.items[0].shape(), triple.items[1].shape(), triple.items[2].shape()}});
  }
  return {Syntax::kMmdet2trtTriples, {profile}};
}

}  // namespace

Profiles read_profile_text(std::string_view text) {
  const std::string code = without_comments(plain_text(text));
  Profiles found = read_profile_flags(shell_words(code));
  if (found.list.empty()) found = read_provider_options(code);
  if (!found.list.empty()) return found;

  const Literal all = parse_literals(code);
  const Groups groups = all.groups();
  found = read_named_ranges(groups, Syntax::kMmdeploy, "_shape");
  if (found.list.empty()) found = read_polygraphy_calls(groups);
  if (found.list.empty()) found = read_triples(groups);
  if (found.list.empty()) found = read_torch2trt(groups);
  if (found.list.empty()) found = read_named_ranges(groups, Syntax::kMmdet2trt, "");
  if (!found.list.empty()) return found;
  fail(
      "it holds no profile that pliant knows: a trtexec or Polygraphy command, Triton's config.pbtxt, "
      "trt_profile_min_shapes (ONNX Runtime), min_shapes (torch2trt), shape_ranges or opt_shape_param (mmdet2trt), "
      "or input_shapes (mmdeploy)");
}

}  // namespace pliant::interop
