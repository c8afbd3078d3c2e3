#include "serve/label/page.h"

#include <map>
#include <string>

#include "base/file.h"

namespace pliant::serve {
namespace {

/// The page may use only its own files and routes, and no other site may frame it.
constexpr const char* kContentPolicy =
    "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; object-src 'none'";

Response response_with(const PageFile& file) {
  static const std::map<std::string, std::string> types{
      {"css", "text/css"}, {"html", "text/html"}, {"js", "text/javascript"}, {"svg", "image/svg+xml"}};
  return {.content_type = types.at(extension_of(file.name)) + "; charset=utf-8",
          .headers = {{"Content-Security-Policy", kContentPolicy}, {"Cache-Control", "no-cache"}},
          .parts = {file.text}};
}

}  // namespace

void add_page_routes(Router& router) {
  for (const PageFile& file : page_files()) {
    router.add({.method = "GET",
                .path = file.name == "index.html" ? "/" : "/" + std::string(file.name),
                .quick_handler = [&file](const Request&, const Reply& reply) { reply(response_with(file)); }});
  }
}

}  // namespace pliant::serve
