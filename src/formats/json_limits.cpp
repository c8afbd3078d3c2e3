#include "formats/json_limits.h"

#include <algorithm>
#include <vector>

#include "base/fail.h"

namespace pliant {
namespace {

constexpr size_t kMostNesting = 64;

/// The place of the last character of the string or comment that starts at `at`. It may lie past the end.
size_t end_of_string_or_comment(std::string_view text, size_t at) {
  if (text[at] == '"') {
    for (++at; at < text.size() && text[at] != '"';) at += text[at] == '\\' ? 2 : 1;
    return at;
  }
  if (text.substr(at).starts_with("/*")) return std::min(text.find("*/", at + 2), text.size()) + 1;
  return std::min(text.find_first_of(std::string_view("\r\n\0", 3), at), text.size());
}

}  // namespace

void check_json_limits(std::string_view text, const std::string& name, size_t most_keys) {
  std::vector<size_t> keys;  // of each open object or list
  size_t values = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    switch (text[at]) {
      case '"':
      case '/': at = end_of_string_or_comment(text, at); break;
      case '{':
      case '[':
        if (keys.size() == kMostNesting) fail("{} is nested more than {} deep", name, kMostNesting);
        keys.push_back(0);
        [[fallthrough]];
      case ',':
        if (++values > kMostJsonValues) fail("{} holds more than {} values", name, kMostJsonValues);
        break;
      case '}':
      case ']':
        if (!keys.empty()) keys.pop_back();
        break;
      case ':':
        if (!keys.empty() && ++keys.back() > most_keys) fail("{} has an object of more than {} keys", name, most_keys);
        break;
      default: break;
    }
  }
}

}  // namespace pliant
