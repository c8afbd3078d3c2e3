#include "serve/http/message.h"

#include <algorithm>
#include <charconv>

#include "base/letter_case.h"
#include "tasks/json_text.h"

namespace pliant::serve {

std::optional<std::string_view> Request::header(std::string_view name) const {
  for (const auto& [key, value] : headers) {
    if (equal_in_any_case(key, name)) return value;
  }
  return std::nullopt;
}

std::optional<std::string_view> Request::query_value(std::string_view name) const {
  for (const auto& [key, value] : query) {
    if (key == name) return value;
  }
  return std::nullopt;
}

std::string Request::parameter(const std::string& name) const {
  const auto found = parameters.find(name);
  return found != parameters.end() ? found->second : "";
}

Response json_response(std::string json, int status) {
  return {.status = status, .content_type = "application/json", .body = std::move(json)};
}

Response error_response(int status, std::string_view message) {
  Response response = json_response("{\"error\":" + json_string(message) + "}", status);
  if (status == 401) response.headers.emplace_back("WWW-Authenticate", "Bearer");
  return response;
}

Response error_response(const std::exception_ptr& error) {
  const Failure failure = failure_of(error);
  return error_response(failure.status, failure.message);
}

std::string percent_decoded(std::string_view text) {
  std::string plain;
  for (size_t at = 0; at < text.size(); ++at) {
    auto byte = static_cast<unsigned char>(text[at]);
    if (byte == '%') {
      const char* digits = text.data() + at + 1;
      if (at + 2 >= text.size() || std::from_chars(digits, digits + 2, byte, 16).ptr != digits + 2) {
        fail_with(400, "'{}' has a % without two hexadecimal digits after it", text);
      }
      at += 2;
    }
    if (byte == 0) fail_with(400, "an address cannot hold a NUL");
    plain += static_cast<char>(byte);
  }
  return plain;
}

bool equal_in_any_case(std::string_view a, std::string_view b) {
  return std::ranges::equal(a, b, [](char x, char y) { return lower_case(x) == lower_case(y); });
}

}  // namespace pliant::serve
