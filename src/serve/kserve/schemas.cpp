#include "serve/kserve/schemas.h"

#include <algorithm>
#include <initializer_list>

#include "base/text.h"
#include "tasks/json_text.h"

namespace pliant::serve {
namespace {

const std::string kText = R"({"type": "string"})";
const std::string kWhole = R"({"type": "integer"})";
const std::string kFlag = R"({"type": "boolean"})";
const std::string kObject = R"({"type": "object"})";

std::string named(std::string_view schema) { return fmt::format(R"({{"$ref": "#/components/schemas/{}"}})", schema); }

std::string list_of(const std::string& schema) { return fmt::format(R"({{"type": "array", "items": {}}})", schema); }

/// A name that ends in "?" may be absent.
std::string object(std::initializer_list<std::pair<std::string_view, std::string>> members) {
  std::vector<std::string> required;
  std::vector<std::string> properties;
  for (const auto& [name, schema] : members) {
    if (!name.ends_with('?')) required.push_back(json_string(name));
    properties.push_back(json_string(name.substr(0, name.find('?'))) + ": " + schema);
  }
  return fmt::format(R"({{"type": "object", "required": [{}], "properties": {{{}}}}})", join(required, ", "),
                     join(properties, ", "));
}

std::string json_content(std::string_view schema) {
  return fmt::format(R"("application/json": {{"schema": {}}})", named(schema));
}

void add_inference_schemas(Router& router) {
  router.add_schema("Datatype", R"({"enum": ["BOOL", "UINT8", "UINT16", "UINT32", "UINT64", "INT8", "INT16", "INT32",
                                             "INT64", "FP16", "BF16", "FP32", "FP64", "BYTES"]})");
  router.add_schema("Tensor", object({{"name", kText},
                                      {"datatype", named("Datatype")},
                                      {"shape", list_of(kWhole)},
                                      {"data?", R"({"type": "array", "description": "Row-major, flat or nested"})"},
                                      {"parameters?", object({{"binary_data_size?", kWhole}})}}));
  const std::string wanted =
      object({{"name", kText}, {"parameters?", object({{"binary_data?", kFlag}, {"classification?", kWhole}})}});
  router.add_schema(
      "InferenceRequest",
      object({{"id?", kText},
              {"parameters?", object({{"binary_data_output?", kFlag}, {"priority?", kWhole}, {"timeout?", kWhole}})},
              {"inputs", list_of(named("Tensor"))},
              {"outputs?", list_of(wanted)}}));
  router.add_schema(
      "InferenceResponse",
      object({{"id?", kText}, {"model_name", kText}, {"model_version", kText}, {"outputs", list_of(named("Tensor"))}}));
  const std::string problem = object(
      {{"input", kText}, {"axis?", kWhole}, {"got?", kWhole}, {"nearest?", list_of(kWhole)}, {"message", kText}});
  router.add_schema("Refusal", object({{"error", kText}, {"problems?", list_of(problem)}, {"nearest?", kObject}}));
}

}  // namespace

std::string operation(std::string_view summary, std::string_view schema) {
  const std::string content = schema.empty() ? "" : fmt::format(R"(, "content": {{{}}})", json_content(schema));
  return fmt::format(R"({{"summary": {}, "responses": {{"200": {{"description": "Done"{}}}}}}})", json_string(summary),
                     content);
}

std::string inference_operation() {
  return fmt::format(R"({{
    "summary": "Run a model",
    "parameters": [{{"name": "Inference-Header-Content-Length", "in": "header", "schema": {0},
                     "description": "The length of the JSON, where tensors' bytes follow it. The answer has one too."}}],
    "requestBody": {{"required": true, "content": {{{1}, "application/octet-stream": {{}}}}}},
    "responses": {{"200": {{"description": "The outputs", "content": {{{2}, "application/octet-stream": {{}}}}}},
                   "400": {{"description": "Why it is refused, and the nearest valid shapes", "content": {{{3}}}}}}}
  }})",
                     kWhole, json_content("InferenceRequest"), json_content("InferenceResponse"),
                     json_content("Refusal"));
}

void add_kserve_schemas(Router& router) {
  add_inference_schemas(router);
  router.add_schema("ServerMetadata", object({{"name", kText}, {"version", kText}, {"extensions", list_of(kText)}}));
  router.add_schema("ModelMetadata", object({{"name", kText},
                                             {"versions", list_of(kText)},
                                             {"platform", kText},
                                             {"inputs", list_of(named("Tensor"))},
                                             {"outputs", list_of(named("Tensor"))}}));
  const std::string tensors = list_of(object({{"name", kText}, {"data_type", kText}, {"dims", list_of(kWhole)}}));
  router.add_schema("ModelConfig", object({{"name", kText},
                                           {"max_batch_size", kWhole},
                                           {"input", tensors},
                                           {"output", tensors},
                                           {"instance_group", list_of(kObject)},
                                           {"dynamic_batching?", kObject}}));
  router.add_schema("Statistics", object({{"model_stats", list_of(object({{"name", kText},
                                                                          {"version", kText},
                                                                          {"inference_count", kWhole},
                                                                          {"execution_count", kWhole},
                                                                          {"inference_stats", kObject},
                                                                          {"batch_stats", list_of(kObject)}}))}}));
  router.add_schema("Contract", object({{"inputs", list_of(kObject)},
                                        {"outputs", list_of(kObject)},
                                        {"conditions", list_of(kText)},
                                        {"text", kText}}));
  router.add_schema("RepositoryIndex",
                    list_of(object({{"name", kText}, {"version?", kText}, {"state", kText}, {"reason?", kText}})));
}

}  // namespace pliant::serve
