#include "serve/label/page.h"

#include <map>
#include <string>

#include "base/file.h"
#include "base/text.h"

namespace pliant::serve {
namespace {

constexpr std::string_view kIndex = "index.html";
/// The page may use only its own files and routes, and no other site may frame it.
constexpr const char* kContentPolicy =
    "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; object-src 'none'";

/// Otherwise a browser finds the modules one import at a time, with a trip through the tunnel for each.
std::string preloads() {
  std::vector<std::string> links;
  for (const PageFile& file : page_files()) {
    if (file.name.ends_with(".js")) links.push_back("<" + std::string(file.name) + ">; rel=modulepreload");
  }
  return join(links, ", ");
}

Response response_with(const PageFile& file) {
  static const std::map<std::string, std::string> types{
      {"css", "text/css"}, {"html", "text/html"}, {"js", "text/javascript"}, {"svg", "image/svg+xml"}};
  Response response{.content_type = types.at(extension_of(file.name)) + "; charset=utf-8",
                    .headers = {{"Content-Security-Policy", kContentPolicy}, {"Cache-Control", "no-cache"}},
                    .parts = {file.text}};
  if (file.name == kIndex) response.headers.emplace_back("Link", preloads());
  return response;
}

}  // namespace

void add_page_routes(Router& router) {
  for (const PageFile& file : page_files()) {
    router.add({.method = "GET",
                .path = file.name == kIndex ? "/" : "/" + std::string(file.name),
                .quick_handler = [&file](const Request&, const Reply& reply) { reply(response_with(file)); }});
  }
}

}  // namespace pliant::serve
