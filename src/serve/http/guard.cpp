#include "serve/http/guard.h"

#include <arpa/inet.h>

#include <algorithm>

#include "base/text.h"

namespace pliant::serve {
namespace {

std::string_view without_port(std::string_view authority) {
  const size_t colon = authority.rfind(':');
  return authority.ends_with(']') ? authority : authority.substr(0, colon);
}

bool is_listed(std::string_view authority, const std::vector<std::string>& hosts) {
  return std::ranges::any_of(
      hosts, [&](const std::string& host) { return equal_in_any_case(without_port(host), without_port(authority)); });
}

/// Takes as long wherever they differ.
bool is_same_secret(std::string_view given, std::string_view secret) {
  size_t difference = given.size() ^ secret.size();
  for (size_t i = 0; i < given.size(); ++i)
    difference |= static_cast<unsigned char>(given[i] ^ secret[i % secret.size()]);
  return difference == 0;
}

}  // namespace

bool is_loopback(std::string_view host) {
  if (equal_in_any_case(host, "localhost")) return true;
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  const std::string text(host);
  if (in_addr address{}; inet_pton(AF_INET, text.c_str(), &address) == 1) return ntohl(address.s_addr) >> 24 == 127;
  in6_addr address{};
  return inet_pton(AF_INET6, text.c_str(), &address) == 1 && IN6_IS_ADDR_LOOPBACK(&address);
}

void check_host_and_origin(const Request& request, bool listens_on_loopback,
                           const std::vector<std::string>& allowed_hosts) {
  const std::string_view host = request.header("Host").value_or("localhost");
  const bool checks_host = listens_on_loopback || !allowed_hosts.empty();
  if (checks_host && !is_loopback(without_port(host)) && !is_listed(host, allowed_hosts)) {
    fail_with(403,
              "this server does not answer to the Host '{}'. Ask for localhost; 'pliant serve' takes other names "
              "with --allow-host",
              host);
  }
  if (const std::optional<std::string_view> origin = request.header("Origin")) {
    const size_t scheme_end = origin->find("://");
    const std::string_view authority = scheme_end == std::string_view::npos ? "null" : origin->substr(scheme_end + 3);
    // A proxy may pass the public name in Origin and its own in Host.
    if (!equal_in_any_case(authority, host) && !is_listed(authority, allowed_hosts)) {
      fail_with(403, "this server does not answer pages from '{}'", *origin);
    }
  }
  // A browser sends no Origin when a page embeds a picture or a script.
  const std::string_view site = request.header("Sec-Fetch-Site").value_or("none");
  const bool follows_link = request.method == "GET" && request.header("Sec-Fetch-Dest") == "document";
  if (site != "none" && site != "same-origin" && !follows_link) {
    fail_with(403, "this server does not answer pages from other origins");
  }
}

void check_token(std::string_view authorization, std::string_view token) {
  if (token.empty()) return;
  constexpr std::string_view kScheme = "Bearer ";
  if (!equal_in_any_case(authorization.substr(0, kScheme.size()), kScheme)) {
    fail_with(401, "this server needs the header 'Authorization: Bearer TOKEN'");
  }
  if (!is_same_secret(trimmed(authorization.substr(kScheme.size())), token)) {
    fail_with(401, "the bearer token is wrong");
  }
}

}  // namespace pliant::serve
