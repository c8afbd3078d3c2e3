#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "formats/hub/settings.h"

namespace pliant::hub {

struct Response {
  long status = 0;
  /// Names are in lower case.
  std::map<std::string, std::string> headers;
  /// The absolute address that a redirect points to.
  std::string redirect;
  /// Why the transfer broke off, if it did.
  std::string failure;

  std::string header(const std::string& name) const;
};

/// Takes the body of a successful answer piece by piece. What it throws ends the transfer and reaches the caller.
using BodySink = std::function<void(long status, std::string_view bytes)>;

// Each is one exchange, with no redirect followed. The token goes only to the endpoint's own scheme, host and port.
// libcurl is opened on the first call.
Response http_head(const Settings& settings, const std::string& url);
Response http_get(const Settings& settings, const std::string& url, uint64_t offset, const BodySink& sink);

constexpr int kMostRedirects = 10;

/// Escapes what may not stand in a URL's path.
std::string url_path(std::string_view path);

}  // namespace pliant::hub
