#pragma once

#include <functional>
#include <string>
#include <vector>

#include "serve/http/message.h"

namespace pliant::serve {

/// Runs on one of the server's worker threads, beside others, and may block. An exception becomes `error_response`.
using Handler = std::function<Response(const Request&)>;
/// Call it once, from any thread.
using Reply = std::function<void(Response)>;
/// Runs on a thread that serves many connections, so it must not block. It either throws or replies, now or later.
using QuickHandler = std::function<void(Request, Reply)>;

struct Route {
  /// A GET route answers HEAD too.
  std::string method;
  /// "/v2/models/{model}/infer". {name} matches one segment, and a last {name...} all that remain.
  std::string path;
  /// OpenAPI's operation object as JSON text, less the parameters in the path. Empty leaves the route undescribed.
  std::string operation;
  /// One of these two.
  Handler handler;
  QuickHandler quick_handler;
  /// Answers without the token, as a health check must.
  bool open = false;
};

class Router {
 public:
  /// Where several routes match, the first that was added answers.
  void add(Route route) { routes_.push_back(std::move(route)); }
  /// A JSON schema that operations refer to as "#/components/schemas/NAME".
  void add_schema(std::string name, std::string schema) { schemas_.emplace_back(std::move(name), std::move(schema)); }

  /// Fills `request.parameters`. Throws a 404 or a 405.
  const Route& match(Request& request) const;

  const std::vector<Route>& routes() const { return routes_; }
  const Fields& schemas() const { return schemas_; }

 private:
  std::vector<Route> routes_;
  Fields schemas_;
};

/// Adds GET /openapi.json, which describes the routes added so far.
void add_openapi_route(Router& router, const std::string& title);

}  // namespace pliant::serve
