#pragma once

#include <exception>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "serve/status.h"

namespace pliant::serve {

using Fields = std::vector<std::pair<std::string, std::string>>;

struct Request {
  std::string method;
  /// As it was sent, without the query.
  std::string path;
  /// What the route's {names} matched, percent-decoded. They may hold any byte but NUL, "/" and ".." among them.
  std::map<std::string, std::string> parameters;
  /// Percent-decoded, with "+" as a space.
  Fields query;
  Fields headers;
  /// With its Content-Encoding undone.
  std::string body;

  /// The first of that name; a header's name may be in any case.
  std::optional<std::string_view> header(std::string_view name) const;
  std::optional<std::string_view> query_value(std::string_view name) const;
  /// Empty if the route has no such parameter.
  std::string parameter(const std::string& name) const;
};

struct Response {
  int status = 200;
  std::string content_type;
  std::string body;
  /// Control characters in a value are sent as spaces.
  Fields headers;
  /// Sent after `body` without a copy. `owner` keeps them alive, unless they are static.
  std::vector<std::string_view> parts;
  std::shared_ptr<const void> owner;
};

Response json_response(std::string json, int status = 200);
/// {"error": message}
Response error_response(int status, std::string_view message);
/// With the status that `failure_of` gives.
Response error_response(const std::exception_ptr& error);

/// Throws a 400 for a broken escape or a NUL.
std::string percent_decoded(std::string_view text);
bool equal_in_any_case(std::string_view a, std::string_view b);

}  // namespace pliant::serve
