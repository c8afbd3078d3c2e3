#include <nlohmann/json.hpp>

#include "base/letter_case.h"
#include "base/text.h"
#include "serve/http/router.h"

namespace pliant::serve {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::string_view kFrame = R"({
  "openapi": "3.1.0",
  "info": {},
  "security": [{}, {"token": []}],
  "paths": {},
  "components": {
    "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
    "responses": {"Error": {"description": "A refusal or a failure",
                            "content": {"application/json": {"schema": {"$ref": "#/components/schemas/Error"}}}}},
    "schemas": {"Error": {"type": "object", "required": ["error"], "properties": {"error": {"type": "string"}}}}
  }
})";

void add_operation(Json& paths, const Route& route) {
  Json operation = Json::parse(route.operation);
  operation["responses"]["default"]["$ref"] = "#/components/responses/Error";
  if (route.open) operation["security"] = Json::array();
  std::string path = route.path;
  if (path.ends_with("...}")) path.erase(path.size() - 4, 3);
  for (const std::string_view segment : split(path, '/')) {
    if (!segment.starts_with('{')) continue;
    Json parameter = Json::parse(R"({"name": "", "in": "path", "required": true, "schema": {"type": "string"}})");
    parameter["name"] = segment.substr(1, segment.size() - 2);
    operation["parameters"].push_back(std::move(parameter));
  }
  paths[path][lower_case(route.method)] = std::move(operation);
}

}  // namespace

void add_openapi_route(Router& router, const std::string& title) {
  Json description = Json::parse(kFrame);
  description["info"]["title"] = title;
  description["info"]["version"] = PLIANT_VERSION;
  for (const Route& route : router.routes()) {
    if (!route.operation.empty()) add_operation(description["paths"], route);
  }
  for (const auto& [name, schema] : router.schemas()) description["components"]["schemas"][name] = Json::parse(schema);
  router.add({.method = "GET", .path = "/openapi.json", .handler = [text = description.dump(1)](const Request&) {
                return json_response(text);
              }});
}

}  // namespace pliant::serve
