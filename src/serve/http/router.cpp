#include "serve/http/router.h"

namespace pliant::serve {
namespace {

/// Removes "/SEGMENT" from the front of `path`, and returns SEGMENT.
std::string_view take_segment(std::string_view& path) {
  const std::string_view segment = path.substr(1, path.find('/', 1) - 1);
  path.remove_prefix(segment.size() + 1);
  return segment;
}

using Matches = std::vector<std::pair<std::string_view, std::string_view>>;

bool matches(std::string_view pattern, std::string_view path, Matches& parameters) {
  parameters.clear();
  while (!pattern.empty() && !path.empty()) {
    const std::string_view wanted = take_segment(pattern);
    if (wanted.ends_with("...}")) {
      parameters.emplace_back(wanted.substr(1, wanted.size() - 5), path.substr(1));
      return true;
    }
    const std::string_view segment = take_segment(path);
    if (wanted.starts_with('{') && !segment.empty()) {
      parameters.emplace_back(wanted.substr(1, wanted.size() - 2), segment);
    } else if (segment != wanted) {
      return false;
    }
  }
  return pattern.empty() && path.empty();
}

}  // namespace

const Route& Router::match(Request& request) const {
  if (!request.path.starts_with('/')) fail_with(400, "'{}' is not a path", request.path);
  const std::string_view method = request.method == "HEAD" ? std::string_view("GET") : request.method;
  const Route* other_method = nullptr;
  Matches parameters;
  for (const Route& route : routes_) {
    if (!matches(route.path, request.path, parameters)) continue;
    if (route.method != method) {
      other_method = &route;
      continue;
    }
    for (const auto& [name, value] : parameters) request.parameters[std::string(name)] = percent_decoded(value);
    return route;
  }
  if (other_method != nullptr) fail_with(405, "{} takes {}, not {}", request.path, other_method->method, method);
  fail_with(404, "there is nothing at {}", request.path);
}

}  // namespace pliant::serve
