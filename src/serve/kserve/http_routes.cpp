#include "serve/kserve/http_routes.h"

#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "serve/kserve/documents.h"
#include "serve/kserve/http_inference.h"
#include "serve/kserve/schemas.h"

namespace pliant::serve {
namespace {

/// More JSON than this, or more elements to print, would hold up a thread that others are waiting for.
constexpr size_t kMostQuickJson = 32 << 10;
constexpr int64_t kMostQuickElements = 2048;
constexpr size_t kMostControlBytes = 64 << 10;

Response failure_response(const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (const ShapeError& refusal) {
    return json_response(refusal_json(refusal), 400);
  } catch (...) {
    return error_response(error);
  }
}

/// Runs `work`, which replies sooner or later unless it throws.
template <typename Work>
void or_fail(const Reply& reply, const Work& work) {
  try {
    work();
  } catch (...) {
    reply(failure_response(std::current_exception()));
  }
}

void send_answer(Service& service, Answer answer, const AnswerFormat& format, const Reply& reply) {
  int64_t printed = 0;
  for (const Output& output : answer.outputs)
    printed += format.is_binary_output(output.name) ? 0 : output.tensor.count();
  if (printed <= kMostQuickElements) return reply(write_answer(std::move(answer), format));
  service.post(
      [answer = std::move(answer), format, reply] { or_fail(reply, [&] { reply(write_answer(answer, format)); }); });
}

void read_and_infer(Service& service, Request request, const Reply& reply) {
  const std::string model = request.parameter("model");
  const std::string version = request.parameter("version");
  const size_t json_bytes = json_length(request);
  AnswerFormat format{.is_binary = json_bytes == 0};
  Inference inference = json_bytes == 0
                            ? read_raw_inference(std::move(request.body), service.find(model, version)->ports())
                            : read_inference(std::move(request.body), json_bytes, format);
  inference.model = model;
  inference.version = version;
  service.infer(std::move(inference), [&service, format, reply](Answer answer, const std::exception_ptr& error) {
    if (error) return reply(failure_response(error));
    or_fail(reply, [&] { send_answer(service, std::move(answer), format, reply); });
  });
}

void infer(Service& service, Request request, const Reply& reply) {
  if (json_length(request) <= kMostQuickJson) {
    return or_fail(reply, [&] { read_and_infer(service, std::move(request), reply); });
  }
  service.post([&service, kept = std::make_shared<Request>(std::move(request)), reply] {
    or_fail(reply, [&] { read_and_infer(service, std::move(*kept), reply); });
  });
}

/// The body of a repository's route, which may be empty.
Document control_body(const Request& request) {
  if (request.body.size() > kMostControlBytes) {
    fail_with(413, "this route takes at most {} bytes; a model is loaded only from the repository", kMostControlBytes);
  }
  Document body = request.body.empty() ? Document::object() : Document::parse(request.body, nullptr, false);
  if (!body.is_object()) fail("the body must be empty or a JSON object");
  return body;
}

/// For an answer that is at hand. It is given even while every worker is busy.
QuickHandler at_once(Handler handler) {
  return [handler = std::move(handler)](const Request& request, const Reply& reply) { reply(handler(request)); };
}

void add_health_routes(Router& router, Service& service) {
  router.add({.method = "GET",
              .path = "/v2/health/live",
              .operation = operation("200, or 503 once a GPU has failed for good"),
              .quick_handler = at_once([&service](const Request&) {
                service.health().check();
                return Response{};
              }),
              .open = true});
  router.add({.method = "GET",
              .path = "/v2/health/ready",
              .operation = operation("200 once the first models are loaded, else 400"),
              .quick_handler = at_once([&service](const Request&) {
                service.health().check();
                return Response{.status = service.is_ready() ? 200 : 400};
              }),
              .open = true});
}

void add_model_routes(Router& router, Service& service, const std::string& path) {
  using Writer = Document (*)(const Service&, const std::string&, const std::string&);
  const auto add_document = [&](const char* ending, const char* summary, const char* schema, Writer write) {
    router.add({.method = "GET",
                .path = path + ending,
                .operation = operation(summary, schema),
                .quick_handler = at_once([&service, write](const Request& request) {
                  return json_response(
                      text_of(write(service, request.parameter("model"), request.parameter("version"))));
                })});
  };
  router.add({.method = "POST",
              .path = path + "/infer",
              .operation = inference_operation(),
              .quick_handler = [&service](Request request, const Reply& reply) {
                infer(service, std::move(request), reply);
              }});
  add_document("", "A model's inputs and outputs", "ModelMetadata", model_metadata);
  add_document("/config", "Its configuration, as Triton gives one", "ModelConfig", model_config);
  add_document("/stats", "Its counts and times since it was loaded", "Statistics", model_statistics);
  add_document("/contract", "The shapes that it accepts", "Contract", model_contract);
  router.add({.method = "GET",
              .path = path + "/ready",
              .operation = operation("200 if the model takes requests, else 400"),
              .quick_handler = at_once([&service](const Request& request) {
                const bool is_ready = service.is_ready(request.parameter("model"), request.parameter("version"));
                return Response{.status = is_ready ? 200 : 400};
              })});
}

void add_repository_routes(Router& router, Service& service) {
  router.add({.method = "POST",
              .path = "/v2/repository/index",
              .operation = operation("Every model, its state, and why it did not load", "RepositoryIndex"),
              .handler = [&service](const Request& request) {
                return json_response(text_of(repository_index(service, control_body(request)["ready"] == true)));
              }});
  router.add({.method = "POST",
              .path = "/v2/repository/models/{model}/load",
              .operation = operation("Load a model, or load it again. Needs --model-control-mode explicit"),
              .handler = [&service](const Request& request) {
                Document body = control_body(request);
                for (const auto& parameter : body["parameters"].items()) check_load_parameter(parameter.key());
                service.load(request.parameter("model"));
                return Response{};
              }});
  router.add(
      {.method = "POST",
       .path = "/v2/repository/models/{model}/unload",
       .operation = operation("Unload a model once its requests are answered. Needs --model-control-mode explicit"),
       .handler = [&service](const Request& request) {
         service.unload(request.parameter("model"));
         return Response{};
       }});
}

}  // namespace

void add_kserve_routes(Router& router, Service& service) {
  router.add({.method = "GET",
              .path = "/v2/models/stats",
              .operation = operation("The counts and times of every model", "Statistics"),
              .quick_handler = at_once(
                  [&service](const Request&) { return json_response(text_of(model_statistics(service, "", ""))); })});
  add_model_routes(router, service, "/v2/models/{model}");
  add_model_routes(router, service, "/v2/models/{model}/versions/{version}");
  add_health_routes(router, service);
  add_repository_routes(router, service);
  router.add({.method = "GET",
              .path = "/v2",
              .operation = operation("The server's name, version and extensions", "ServerMetadata"),
              .quick_handler = at_once([](const Request&) { return json_response(text_of(server_metadata())); })});
  add_kserve_schemas(router);
}

}  // namespace pliant::serve
