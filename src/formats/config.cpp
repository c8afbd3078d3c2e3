#include "formats/config.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "base/file.h"
#include "formats/identify.h"
#include "formats/json_limits.h"

namespace pliant {

using nlohmann::json;

json parse_json_object(std::string_view text, const std::string& name) {
  const FileKind kind = identify(text);
  const bool is_other_kind = kind != FileKind::kJson && kind != FileKind::kUnknown;
  try {
    check_json_limits(text, name);
  } catch (const Error&) {
    if (is_other_kind) fail_wrong_kind(name, text, "JSON");
    throw;
  }
  try {
    json root = json::parse(text, nullptr, /*allow_exceptions=*/true, /*ignore_comments=*/true);
    if (!root.is_object()) fail("{} must hold a JSON object, not {}", name, root.type_name());
    return root;
  } catch (const json::exception& error) {
    if (is_other_kind) fail_wrong_kind(name, text, "JSON");
    const std::string_view words = error.what();
    fail("{} is not valid JSON: {}", name, words.substr(words.find(' ') + 1, 200));  // after the library's error code
  }
}

Config::Config(std::string_view text, std::string name)
    : name_(std::move(name)), root_(std::make_shared<const json>(parse_json_object(text, name_))) {}

Config Config::read(const std::string& path) { return {read_text(path), path}; }

const json* Config::find(std::string_view key) const {
  const json* value = root_.get();
  for (size_t start = 0; start <= key.size();) {
    if (!value->is_object()) fail_type(key.substr(0, start - 1), "an object");
    const size_t end = std::min(key.find('.', start), key.size());
    const auto member = value->find(std::string(key.substr(start, end - start)));
    if (member == value->end() || member->is_null()) return nullptr;
    value = &*member;
    start = end + 1;
  }
  return value;
}

void Config::fail_type(std::string_view key, std::string_view expected) const {
  fail("in {}, '{}' must be {}, not {:.60}", name_, key, expected, find(key)->dump(-1, ' ', /*ensure_ascii=*/true));
}

std::string Config::text(std::string_view key, const std::string& fallback) const {
  const json* value = find(key);
  if (value == nullptr) return fallback;
  if (!value->is_string()) fail_type(key, "a string");
  return value->get<std::string>();
}

bool Config::flag(std::string_view key, bool fallback) const {
  const json* value = find(key);
  if (value == nullptr) return fallback;
  if (!value->is_boolean()) fail_type(key, "true or false");
  return value->get<bool>();
}

double Config::real(std::string_view key, double fallback) const {
  const json* value = find(key);
  if (value == nullptr) return fallback;
  if (!value->is_number()) fail_type(key, "a number");
  return value->get<double>();
}

int64_t Config::integer(std::string_view key, int64_t fallback, int64_t least, int64_t most) const {
  if (find(key) == nullptr) return fallback;
  const double value = real(key, 0);
  if (value != std::floor(value) || value < static_cast<double>(least) || value > static_cast<double>(most)) {
    fail_type(key, fmt::format("a whole number from {} to {}", least, most));
  }
  return static_cast<int64_t>(value);
}

std::vector<double> Config::reals(std::string_view key, std::vector<double> fallback) const {
  const json* value = find(key);
  if (value == nullptr) return fallback;
  if (!value->is_array()) fail_type(key, "a list of numbers");
  std::vector<double> numbers;
  for (const json& element : *value) {
    if (!element.is_number()) fail_type(key, "a list of numbers");
    numbers.push_back(element.get<double>());
  }
  return numbers;
}

std::vector<double> Config::flat_reals(std::string_view key) const {
  const json* value = find(key);
  if (value == nullptr) return {};
  std::vector<double> numbers;
  for (const json& row : *value) {  // a lone value is its own only element
    for (const json& element : row) {
      if (!element.is_number()) fail_type(key, "a number or a list of numbers");
      numbers.push_back(element.get<double>());
    }
  }
  return numbers;
}

std::vector<std::string> Config::text_list(std::string_view key) const {
  const json* value = find(key);
  if (value == nullptr) return {};
  if (!value->is_array()) fail_type(key, "a list of strings");
  std::vector<std::string> strings;
  for (const json& element : *value) {
    if (!element.is_string()) fail_type(key, "a list of strings");
    strings.push_back(element.get<std::string>());
  }
  return strings;
}

bool Config::is_section(std::string_view key) const { return has(key) && find(key)->is_object(); }

std::optional<Config> Config::section(std::string_view key) const {
  const json* value = find(key);
  if (value == nullptr) return std::nullopt;
  if (!value->is_object()) fail_type(key, "an object");
  Config part = *this;
  part.root_ = {root_, value};
  return part;
}

std::map<std::string, std::string> Config::texts(std::string_view key) const {
  const json* value = find(key);
  if (value == nullptr) return {};
  if (!value->is_object()) fail_type(key, "an object of strings");
  std::map<std::string, std::string> members;
  for (const auto& [name, member] : value->items()) {
    if (!member.is_string()) fail_type(key, "an object of strings");
    members[name] = member.get<std::string>();
  }
  return members;
}

std::map<std::string, int64_t> Config::integers(std::string_view key) const {
  const json* value = find(key);
  if (value == nullptr) return {};
  std::map<std::string, int64_t> members;
  for (const auto& [name, member] : value->items()) {
    if (!value->is_object() || !member.is_number_integer()) fail_type(key, "an object of whole numbers");
    members[name] = member.get<int64_t>();
  }
  return members;
}

}  // namespace pliant
