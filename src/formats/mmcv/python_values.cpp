#include "formats/mmcv/python_values.h"

#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "formats/mmcv/python_tokens.h"

namespace pliant::mmcv {
namespace {

using nlohmann::json;

/// No Python name starts like this.
constexpr const char* kMark = "$python";
/// Each use of a name copies its value, so a few lines could otherwise fill the memory or the stack.
constexpr size_t kMostCopiedBytes = size_t{16} << 20;
constexpr size_t kMostNesting = 64;

/// Abandons the innermost element of a list, a dict or a statement. It never leaves this file.
struct NeedsPython {};

[[noreturn]] void give_up() { throw NeedsPython{}; }  // NOLINT(bugprone-std-exception-baseclass)

bool is_dict(const json& value) { return value.is_object() && !needs_python(value); }

/// A list whose length is known: a mark may stand for any number of elements.
bool is_whole_list(const json& value) { return value.is_array() && std::ranges::none_of(value, needs_python); }

json number_of(double value, bool whole) {
  constexpr double kLargestExact = 9e15;
  if (!std::isfinite(value)) give_up();
  return whole && std::abs(value) < kLargestExact ? json(static_cast<int64_t>(value)) : json(value);
}

json calculate(json a, const std::string& sign, const json& b) {
  if (sign == "+" && a.is_string() && b.is_string()) return a.get<std::string>() + b.get<std::string>();
  if (sign == "+" && a.is_array() && b.is_array()) {
    a.insert(a.end(), b.begin(), b.end());
    return a;
  }
  if (!a.is_number() || !b.is_number()) give_up();
  const double x = a.get<double>();
  const double y = b.get<double>();
  const bool whole = a.is_number_integer() && b.is_number_integer();
  if (sign == "/") return number_of(x / y, false);
  return number_of(sign == "+" ? x + y : sign == "-" ? x - y : sign == "*" ? x * y : std::floor(x / y), whole);
}

json& member(json& value, const json& key) {
  if (is_dict(value) && key.is_string() && value.contains(key.get<std::string>())) return value[key.get<std::string>()];
  if (!is_whole_list(value) || !key.is_number_integer()) give_up();
  const auto size = static_cast<int64_t>(value.size());
  const auto index = key.get<int64_t>();
  if (index < -size || index >= size) give_up();
  return value[index < 0 ? index + size : index];
}

class Reader {
 public:
  Reader(std::string_view source, const std::string& file, json& base)
      : tokens_(python_tokens(source, file)), file_(file), base_(base) {}

  json variables(const BaseLoader& load_base) && {
    while (next().kind != Token::kEndOfText) {
      const size_t start = at_;
      try {
        statement(load_base);
        if (next().kind != Token::kEndOfStatement) give_up();
      } catch (const NeedsPython&) {
        require_readable(mark(start));
      }
      ++at_;
    }
    return std::move(variables_);
  }

  json value() {
    return element([&] { return sum(); });
  }

 private:
  const Token& next(size_t ahead = 0) const { return tokens_[std::min(at_ + ahead, tokens_.size() - 1)]; }
  bool at_name(std::string_view name) const { return next().kind == Token::kName && next().text == name; }
  bool at_closing() const { return next().is(")") || next().is("]") || next().is("}"); }
  bool at_end_of_element() const { return next().is(",") || at_closing() || next().kind >= Token::kEndOfStatement; }

  bool accept(std::string_view symbol) {
    if (!next().is(symbol)) return false;
    ++at_;
    return true;
  }
  void expect(std::string_view symbol) {
    if (!accept(symbol)) give_up();
  }
  std::string name() {
    if (next().kind != Token::kName) give_up();
    return tokens_[at_++].text;
  }

  json mark(size_t start) const { return {{kMark, {file_, tokens_[start].line}}}; }

  void statement(const BaseLoader& load_base) {
    if (at_name("import") || at_name("from")) {
      while (next().kind != Token::kEndOfStatement) ++at_;
    } else if (next().kind == Token::kString) {
      ++at_;  // a docstring
    } else if (at_name("_base_") && !next(1).is("=")) {
      change_base();
    } else if (next().kind != Token::kEndOfStatement) {
      const std::string variable = name();
      expect("=");
      json assigned = bare_tuple();
      if (variable != "_base_") {
        variables_[variable] = std::move(assigned);
        return;
      }
      require_readable(assigned);
      base_ = load_base(assigned);
    }
  }

  /// _base_.model.bbox_head.num_classes = 3. Changing the file's own variables would need Python's shared references.
  void change_base() {
    ++at_;
    json* owner = &base_;
    json key = step();
    while (!accept("=")) {
      owner = &member(*owner, key);
      key = step();
    }
    const json assigned = bare_tuple();
    (is_dict(*owner) && key.is_string() ? (*owner)[key.get<std::string>()] : member(*owner, key)) = assigned;
  }

  /// The key of `.name` or `[key]`.
  json step() {
    if (accept(".")) return name();
    expect("[");
    json key = sum();
    expect("]");
    return key;
  }

  /// What `read` gives, if that is all there is before the next comma. Else a mark.
  json element(const std::function<json()>& read) {
    const size_t start = at_;
    try {
      json result = read();
      if (at_end_of_element()) return result;
    } catch (const NeedsPython&) {  // NOLINT(bugprone-empty-catch): skipped below
    }
    at_ = start;
    for (int depth = 0; depth > 0 || !at_end_of_element(); ++at_) {
      depth += next().is("(") || next().is("[") || next().is("{") ? 1 : at_closing() ? -1 : 0;
    }
    return mark(start);
  }

  /// Values with commas between them, up to a closing bracket or the statement's end.
  json elements() {
    json list = json::array();
    while (!at_closing() && next().kind < Token::kEndOfStatement) {
      const bool unpacked = accept("*");
      const size_t start = at_;
      json item = value();
      if (!unpacked) item = json::array({std::move(item)});
      if (!item.is_array()) item = json::array({mark(start)});
      list.insert(list.end(), item.begin(), item.end());
      if (!accept(",")) break;
    }
    return list;
  }

  /// A lone value is a tuple only with a comma after it.
  json bare_tuple() {
    json list = elements();
    return list.size() == 1 && !tokens_[at_ - 1].is(",") ? list[0] : list;
  }

  /// The entries of dict(key=value) or {key: value}.
  json entries(std::string_view closing) {
    json dict = json::object();
    while (!accept(closing)) {
      const bool is_call = closing == ")";
      if (accept("**") || (is_call && !next(1).is("="))) {
        const json more = sum();
        if (!is_dict(more)) give_up();
        dict.update(more);
      } else {
        const json key = is_call ? json(name()) : sum();
        if (!key.is_string() && !key.is_number_integer()) give_up();
        expect(is_call ? "=" : ":");
        dict[key.is_string() ? key.get<std::string>() : key.dump()] = value();
      }
      if (!next().is(closing)) expect(",");
    }
    return dict;
  }

  json sum() {
    json result = product();
    while (next().is("+") || next().is("-")) {
      const std::string& sign = tokens_[at_++].text;
      result = calculate(std::move(result), sign, product());
    }
    return result;
  }

  json product() {
    json result = factor();
    while (next().is("*") || next().is("/") || next().is("//")) {
      const std::string& sign = tokens_[at_++].text;
      result = calculate(std::move(result), sign, factor());
    }
    return result;
  }

  json factor() {
    const bool negative = accept("-");
    json result = atom();
    while (next().is("[") || next().is(".")) result = json(member(result, step()));
    return negative ? calculate(0, "-", result) : result;
  }

  json number() {
    std::string digits = tokens_[at_++].text;
    std::erase(digits, '_');
    double parsed = 0;
    const char* end = digits.data() + digits.size();
    const auto outcome = std::from_chars(digits.data(), end, parsed);
    if (outcome.ec != std::errc() || outcome.ptr != end) give_up();
    return number_of(parsed, digits.find_first_of(".eE") == std::string::npos);
  }

  json atom() {
    if (next().kind == Token::kNumber) return number();
    if (next().kind == Token::kName) return named();
    if (next().kind == Token::kString) {
      std::string text;
      while (next().kind == Token::kString) text += tokens_[at_++].text;
      return text;
    }
    const auto closed = [&](json inside, std::string_view brackets) {
      for (const char& bracket : brackets) expect({&bracket, 1});
      return inside;
    };
    if (accept("[")) return closed(elements(), "]");
    if (accept("(")) return closed(bare_tuple(), ")");
    expect("{");
    return accept("{") ? closed(sum(), "}}") : entries("}");  // mmcv's {{_base_.name}}
  }

  json named() {
    const std::string word = name();
    if (word == "True" || word == "False") return word == "True";
    if (word == "None") return nullptr;
    if (accept("(")) return call(word);
    const json& found = word == "_base_" ? base_ : member(variables_, word);
    count_copy(found, 0);
    return found;
  }

  json call(const std::string& function) {
    if (function == "dict") return entries(")");
    json argument = sum();
    expect(")");
    if (function == "len" && is_whole_list(argument)) return static_cast<int64_t>(argument.size());
    if ((function == "list" || function == "tuple") && argument.is_array()) return argument;
    give_up();
  }

  void count_copy(const json& copied, size_t depth) {
    copied_bytes_ += sizeof(json) + (copied.is_string() ? copied.get_ref<const std::string&>().size() : 0);
    if (copied_bytes_ > kMostCopiedBytes || depth > kMostNesting) {
      fail("{}, line {}: the values are too large for a config", file_, next().line);
    }
    if (!copied.is_structured()) return;
    for (const json& part : copied) count_copy(part, depth + 1);
  }

  std::vector<Token> tokens_;
  std::string file_;
  json& base_;
  size_t at_ = 0;
  size_t copied_bytes_ = 0;
  json variables_ = json::object();
};

}  // namespace

json python_variables(std::string_view source, const std::string& file, const BaseLoader& load_base, json& base) {
  return Reader(source, file, base).variables(load_base);
}

json python_value(std::string_view source, const std::string& file) {
  json no_base;
  return Reader(source, file, no_base).value();
}

bool needs_python(const json& value) { return value.is_object() && value.contains(kMark); }

void require_readable(const json& value) {
  if (needs_python(value)) {
    const std::string file = value.at(kMark).at(0);
    fail("line {} of {} cannot be read without running Python. {}", value.at(kMark).at(1).dump(), file,
         how_to_dump(file));
  }
  if (!value.is_structured()) return;
  for (const json& part : value) require_readable(part);
}

std::string how_to_dump(const std::string& file) {
  return fmt::format(
      "Dump the config as JSON where mmdetection is installed, and give that file to --config:\n"
      "  python -c \"from mmengine import Config; Config.fromfile('{}').dump('dumped.json')\"\n"
      "With mmdetection 2, import Config from mmcv.",
      file.ends_with(".py") ? file : "CONFIG.py");
}

}  // namespace pliant::mmcv
