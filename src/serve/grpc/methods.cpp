#include "serve/grpc/methods.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <protozero/pbf_writer.hpp>

#include "formats/onnx/message.h"
#include "serve/grpc/inference_messages.h"
#include "serve/kserve/documents.h"
#include "serve/status.h"

namespace pliant::serve {
namespace {

/// Where a document's member goes in a message of Triton's grpc_service.proto or model_config.proto.
struct Field {
  std::string_view name;
  uint32_t number = 0;
  /// Those of a message.
  std::vector<Field> fields;
  /// Those of an enum, from 0 on.
  std::vector<std::string_view> values;
  bool is_map = false;
};
using Schema = std::vector<Field>;

Schema joined(Schema first, const Schema& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Schema metadata_schema() {
  const Schema tensor{{"name", 1}, {"datatype", 2}, {"shape", 3}};
  return {{"name", 1}, {"versions", 2}, {"platform", 3}, {"inputs", 4, tensor}, {"outputs", 5, tensor}};
}

Schema config_schema() {
  const Field type{.name = "data_type",
                   .number = 2,
                   .values = {"TYPE_INVALID", "TYPE_BOOL", "TYPE_UINT8", "TYPE_UINT16", "TYPE_UINT32", "TYPE_UINT64",
                              "TYPE_INT8", "TYPE_INT16", "TYPE_INT32", "TYPE_INT64", "TYPE_FP16", "TYPE_FP32",
                              "TYPE_FP64", "TYPE_STRING", "TYPE_BF16"}};
  const Field format{.name = "format", .number = 3, .values = {"FORMAT_NONE", "FORMAT_NHWC", "FORMAT_NCHW"}};
  const Field kind{.name = "kind", .number = 4, .values = {"KIND_AUTO", "KIND_GPU", "KIND_CPU"}};
  const Schema tensor{{"name", 1}, type, {"reshape", 5, {{"shape", 1}}}, {"is_shape_tensor", 6}};
  const Schema versions{{"latest", 1, {{"num_versions", 1}}}, {"all", 2}, {"specific", 3, {{"versions", 1}}}};
  const Schema queue{{"default_timeout_microseconds", 2}, {"allow_timeout_override", 3}, {"max_queue_size", 4}};
  const Schema batching{{"preferred_batch_size", 1},
                        {"max_queue_delay_microseconds", 2},
                        {"priority_levels", 4},
                        {"default_priority_level", 5},
                        {"default_queue_policy", 6, queue}};
  return {{"name", 1},
          {"platform", 2},
          {"version_policy", 3, versions},
          {"max_batch_size", 4},
          {"input", 5, joined(tensor, {format, {"dims", 4}})},
          {"output", 6, joined(tensor, {{"dims", 3}, {"label_filename", 4}})},
          {"instance_group", 7, {{"count", 2}, {"gpus", 3}, kind}},
          {"default_model_filename", 8},
          {"dynamic_batching", 11, batching},
          {.name = "parameters", .number = 14, .fields = {{"string_value", 1}}, .is_map = true},
          {"backend", 17}};
}

Schema statistics_schema() {
  const Schema tally{{"count", 1}, {"ns", 2}};
  const auto compute = [&](uint32_t first) {
    return Schema{
        {"compute_input", first, tally}, {"compute_infer", first + 1, tally}, {"compute_output", first + 2, tally}};
  };
  const Schema requests{{"success", 1, tally},
                        {"fail", 2, tally},
                        {"queue", 3, tally},
                        {"cache_hit", 7, tally},
                        {"cache_miss", 8, tally}};
  const Schema model{{"name", 1},
                     {"version", 2},
                     {"last_inference", 3},
                     {"inference_count", 4},
                     {"execution_count", 5},
                     {"inference_stats", 6, joined(requests, compute(4))},
                     {"batch_stats", 7, joined({{"batch_size", 1}}, compute(2))}};
  return {{"model_stats", 1, model}};
}

std::string encode(const Document& document, const Schema& schema);

void add_value(protozero::pbf_writer& writer, const Field& field, const Document& value) {
  if (value.is_array()) {
    for (const Document& item : value) add_value(writer, field, item);
  } else if (field.is_map) {
    for (const auto& entry : value.items()) {
      writer.add_message(field.number, encode({{"key", entry.key()}, {"value", entry.value()}},
                                              {{"key", 1}, {"value", 2, field.fields}}));
    }
  } else if (value.is_object()) {
    writer.add_message(field.number, encode(value, field.fields));
  } else if (!field.values.empty()) {
    writer.add_int64(field.number, std::ranges::find(field.values, value.get<std::string>()) - field.values.begin());
  } else if (value.is_string()) {
    writer.add_string(field.number, valid_utf8(value.get<std::string>()));
  } else {
    writer.add_int64(field.number, value.is_boolean() ? int64_t{value.get<bool>()} : value.get<int64_t>());
  }
}

std::string encode(const Document& document, const Schema& schema) {
  std::string bytes;
  protozero::pbf_writer writer(bytes);
  for (const Field& field : schema) {
    const auto value = document.find(std::string(field.name));
    if (value != document.end()) add_value(writer, field, *value);
  }
  return bytes;
}

std::string encode_flag(bool value) { return encode({{"flag", value}}, {{"flag", 1}}); }

/// Every value of a field of bytes.
std::vector<std::string_view> all_of_field(std::string_view message, uint32_t number) {
  std::vector<std::string_view> values;
  for (onnx::Message fields(message); fields.next();) {
    if (fields.field() == number) values.push_back(fields.bytes());
  }
  return values;
}

std::string text_field(std::string_view message, uint32_t number) {
  const std::vector<std::string_view> values = all_of_field(message, number);
  return values.empty() ? "" : std::string(values.back());
}

std::string list_repository(const Service& service, std::string_view request) {
  bool only_ready = false;
  for (onnx::Message fields(request); fields.next();) {
    if (fields.field() == 2) only_ready = fields.integer() != 0;
  }
  return encode({{"models", repository_index(service, only_ready)}},
                {{"models", 1, {{"name", 1}, {"version", 2}, {"state", 3}, {"reason", 4}}}});
}

}  // namespace

std::string call_method(Service& service, std::string_view method, std::string_view request) {
  if (method == "ServerLive") return encode_flag(service.health().is_live());
  if (method == "ServerReady") return encode_flag(service.is_ready());
  if (method == "ServerMetadata") return encode(server_metadata(), {{"name", 1}, {"version", 2}, {"extensions", 3}});
  if (method == "RepositoryIndex") return list_repository(service, request);
  if (method == "RepositoryModelLoad") {
    for (const std::string_view parameter : all_of_field(request, 3)) check_load_parameter(text_field(parameter, 1));
    service.load(text_field(request, 2));
    return "";
  }
  if (method == "RepositoryModelUnload") {
    service.unload(text_field(request, 2));
    return "";
  }
  if (method.starts_with("Model")) {
    const std::string model = text_field(request, 1);
    const std::string version = text_field(request, 2);
    if (method == "ModelReady") return encode_flag(service.is_ready(model, version));
    if (method == "ModelMetadata") return encode(model_metadata(service, model, version), metadata_schema());
    if (method == "ModelStatistics") return encode(model_statistics(service, model, version), statistics_schema());
    if (method == "ModelConfig") {
      return encode({{"config", model_config(service, model, version)}}, {{"config", 1, config_schema()}});
    }
  }
  fail_with(501, "this server has no method '{}'", method);
}

}  // namespace pliant::serve
