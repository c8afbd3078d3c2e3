#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "serve/http/message.h"

// Who may ask.
namespace pliant::serve {

/// For "localhost" and numeric addresses, with or without IPv6's brackets.
bool is_loopback(std::string_view host);

/// Throws a 403 for what a page of another site makes a browser send: to this server's own address, or to a name of
/// the page's that it has pointed here. HttpOptions::allowed_hosts has the rules.
void check_host_and_origin(const Request& request, bool listens_on_loopback,
                           const std::vector<std::string>& allowed_hosts);

/// Throws a 401 unless `token` is empty or `authorization` is "Bearer TOKEN".
void check_token(std::string_view authorization, std::string_view token);

}  // namespace pliant::serve
