#include "serve/kserve/documents.h"

#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "interop/contract_json.h"

namespace pliant::serve {
namespace {

Document tensors_metadata(const Ports& ports, const std::vector<TensorConfig>& tensors) {
  Document list = Document::array();
  for (const TensorConfig& tensor : tensors) {
    list.push_back(
        {{"name", tensor.name}, {"datatype", datatype_name(*tensor.type)}, {"shape", ports.whole_shape(tensor)}});
  }
  return list;
}

Document tensors_config(const std::vector<TensorConfig>& tensors, bool are_inputs) {
  Document list = Document::array();
  for (const TensorConfig& tensor : tensors) {
    Document entry{{"name", tensor.name},
                   {"data_type", fmt::format("TYPE_{}", datatype_name(*tensor.type))},
                   {"dims", tensor.dims},
                   {"is_shape_tensor", tensor.is_shape_tensor}};
    if (tensor.reshape) entry["reshape"]["shape"] = *tensor.reshape;
    entry.update(are_inputs ? Document{{"format", tensor.format}, {"allow_ragged_batch", false}, {"optional", false}}
                            : Document{{"label_filename", tensor.label_filename}});
    list.push_back(std::move(entry));
  }
  return list;
}

Document version_policy(const ModelConfig::VersionPolicy& policy) {
  if (!policy.versions.empty()) return {{"specific", {{"versions", policy.versions}}}};
  if (policy.latest == std::numeric_limits<size_t>::max()) return {{"all", Document::object()}};
  return {{"latest", {{"num_versions", policy.latest}}}};
}

Document dynamic_batching(const BatchPolicy& policy, const DynamicBatching& asked) {
  return {{"preferred_batch_size", policy.preferred_rows},
          {"max_queue_delay_microseconds", policy.max_delay.count()},
          {"priority_levels", asked.priority_levels},
          {"default_priority_level", asked.default_priority_level},
          {"default_queue_policy",
           {{"default_timeout_microseconds", policy.timeout.count()},
            {"allow_timeout_override", true},
            {"max_queue_size", policy.max_queue}}}};
}

Document tally_json(const Tally& tally) { return {{"count", tally.count}, {"ns", tally.time.count()}}; }

Document with_compute(Document document, const ComputeTallies& compute) {
  document["compute_input"] = tally_json(compute.input);
  document["compute_infer"] = tally_json(compute.infer);
  document["compute_output"] = tally_json(compute.output);
  return document;
}

Document statistics_json(const Endpoint& endpoint) {
  const Statistics counts = endpoint.statistics();
  Document batches = Document::array();
  for (const auto& [rows, compute] : counts.batches) batches.push_back(with_compute({{"batch_size", rows}}, compute));
  const Document requests{{"success", tally_json(counts.success)},
                          {"fail", tally_json(counts.fail)},
                          {"queue", tally_json(counts.queue)},
                          {"cache_hit", tally_json({})},
                          {"cache_miss", tally_json({})}};
  return {{"name", endpoint.name()},
          {"version", endpoint.version()},
          {"last_inference", counts.last_inference.time_since_epoch() / std::chrono::milliseconds(1)},
          {"inference_count", counts.inference_count},
          {"execution_count", counts.execution_count},
          {"inference_stats", with_compute(requests, counts.compute)},
          {"batch_stats", batches}};
}

}  // namespace

Document server_metadata() {
  return {{"name", "pliant"},
          {"version", PLIANT_VERSION},
          {"extensions",
           {"binary_tensor_data", "classification", "contract", "model_configuration", "model_repository",
            "schedule_policy", "statistics"}}};
}

Document model_metadata(const Service& service, const std::string& model, const std::string& version) {
  const std::shared_ptr<Endpoint> endpoint = service.find(model, version);
  std::vector<std::string> versions;
  for (const std::shared_ptr<Endpoint>& each : service.endpoints(model)) {
    if (version.empty() || each->version() == version) versions.push_back(each->version());
  }
  const Ports& ports = endpoint->ports();
  return {{"name", endpoint->name()},
          {"versions", versions},
          {"platform", "pliant"},
          {"inputs", tensors_metadata(ports, ports.config().inputs)},
          {"outputs", tensors_metadata(ports, ports.config().outputs)}};
}

Document model_config(const Service& service, const std::string& model, const std::string& version) {
  const std::shared_ptr<Endpoint> endpoint = service.find(model, version);
  const ModelConfig& config = endpoint->ports().config();
  Document document{{"name", config.name},
                    {"platform", "pliant"},
                    {"backend", "pliant"},
                    {"version_policy", version_policy(config.version_policy)},
                    {"max_batch_size", *config.max_batch_size},
                    {"input", tensors_config(config.inputs, true)},
                    {"output", tensors_config(config.outputs, false)},
                    {"default_model_filename", config.default_model_filename},
                    {"parameters", Document::object()}};
  if (const BatchPolicy* policy = endpoint->batching()) {
    document["dynamic_batching"] = dynamic_batching(*policy, config.dynamic_batching.value_or(DynamicBatching{}));
  }
  for (const InstanceGroup& group : config.instance_groups)
    document["instance_group"].push_back({{"kind", group.kind}, {"count", group.count}, {"gpus", group.gpus}});
  for (const auto& [key, value] : config.parameters) document["parameters"][key]["string_value"] = value;
  return document;
}

Document model_statistics(const Service& service, const std::string& model, const std::string& version) {
  if (!model.empty()) service.find(model, version);
  Document list = Document::array();
  for (const std::shared_ptr<Endpoint>& endpoint : service.endpoints(model)) {
    if (version.empty() || endpoint->version() == version) list.push_back(statistics_json(*endpoint));
  }
  return {{"model_stats", list}};
}

Document model_contract(const Service& service, const std::string& model, const std::string& version) {
  const std::shared_ptr<Endpoint> endpoint = service.find(model, version);
  Document document = interop::description_json(endpoint->description());
  document["text"] = to_string(endpoint->description());
  return document;
}

Document repository_index(const Service& service, bool only_ready) {
  Document list = Document::array();
  for (const ModelState& model : service.index()) {
    if (only_ready && model.state != "READY") continue;
    Document& entry = list.emplace_back(Document{{"name", model.name}, {"state", model.state}});
    if (!model.version.empty()) entry["version"] = model.version;
    if (!model.reason.empty()) entry["reason"] = model.reason;
  }
  return list;
}

std::string text_of(const Document& document) {
  return document.dump(-1, ' ', false, Document::error_handler_t::replace);
}

std::string refusal_json(const ShapeError& error) {
  const Document verdict = interop::verdict_json(error.verdict());
  Document document{{"error", error.what()}};
  for (const char* key : {"problems", "nearest", "nearest_values"}) {
    if (verdict.contains(key)) document[key] = verdict[key];
  }
  return text_of(document);
}

void check_load_parameter(std::string_view name) {
  if (name == "config" || name.starts_with("file:")) {
    fail("this server loads only what is in its repository, so a load cannot have the parameter '{}'", name);
  }
}

}  // namespace pliant::serve
