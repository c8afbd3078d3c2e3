#include "tasks/json_text.h"

#include <fmt/core.h>

#include <cmath>

#include "base/unicode.h"

namespace pliant {

std::string json_string(std::string_view text) {
  std::string json = "\"";
  for (const char32_t letter : decode_utf8(text)) {
    if (letter == '\n') {
      json += "\\n";
    } else if (letter < ' ') {
      json += fmt::format("\\u{:04x}", static_cast<int>(letter));
    } else {
      if (letter == '"' || letter == '\\') json += '\\';
      append_utf8(json, letter);
    }
  }
  return json + '"';
}

std::string json_number(double value, int decimals) {
  const double scale = std::pow(10.0, decimals);
  return std::isfinite(value) ? fmt::format("{}", std::round(value * scale) / scale + 0.0) : "null";
}

}  // namespace pliant
