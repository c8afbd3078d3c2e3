#include "interop/triton/loaded_model.h"

#include <limits>

#include "base/fail.h"
#include "base/file.h"
#include "base/text.h"
#include "graph/model_data.h"
#include "interop/engine_settings.h"

namespace pliant::triton {
namespace {

using Message = std::unique_ptr<TritonMessage, decltype(&TRITONSERVER_MessageDelete)>;

std::string config_json(TritonModel* model) {
  TritonMessage* config = nullptr;
  check(TRITONBACKEND_ModelConfig(model, kConfigVersion, &config));
  return json_of(Message(config, TRITONSERVER_MessageDelete).get());
}

void set_config(TritonModel* model, const std::string& json) {
  TritonMessage* config = nullptr;
  check(TRITONSERVER_MessageNewFromSerializedJson(&config, json.data(), json.size()));
  check(TRITONBACKEND_ModelSetConfig(model, kConfigVersion, Message(config, TRITONSERVER_MessageDelete).get()));
}

int64_t default_batch(TritonModel* model) {
  constexpr const char* kKey = "default-max-batch-size";
  const Settings settings = backend_settings(ask(TRITONBACKEND_ModelBackend, model));
  if (!settings.contains(kKey)) return 0;
  const std::optional<int64_t> rows = whole_number(settings.at(kKey));
  if (!rows || *rows < 0 || *rows > std::numeric_limits<int32_t>::max())
    fail("{} cannot be '{}'", kKey, settings.at(kKey));
  return *rows;
}

EngineOptions options_from(const Settings& parameters) {
  EngineOptions options;
  // A config that was written for another backend keeps that one's parameters.
  for (const auto& [key, value] : parameters) {
    if (interop::apply_setting(options, key, value)) continue;
    const std::string near = suggestion(key, interop::engine_setting_names());
    log_to_server(Severity::kWarning, fmt::format("pliant ignores the parameter '{}'{}", key, near).c_str());
  }
  return options;
}

std::string model_path(TritonModel* model, const std::string& file_name) {
  int artifact_type = 0;
  const char* repository = nullptr;
  check(TRITONBACKEND_ModelRepository(model, &artifact_type, &repository));
  const std::string folder = fmt::format("{}/{}/", repository, ask(TRITONBACKEND_ModelVersion, model));
  const std::vector<std::string> names =
      file_name.empty() ? std::vector<std::string>{"model.pliant", "model.onnx"} : std::vector{file_name};
  for (const std::string& name : names) {
    if (path_exists(folder + name)) return folder + name;
  }
  if (file_name.empty() && path_exists(folder + "model.plan")) {
    fail(
        "only TensorRT can read {0}model.plan; put the ONNX file that it was built from beside it as model.onnx, or "
        "run: pliant build MODEL -o {0}model.pliant",
        folder);
  }
  fail("{} holds no {}", folder, listed(names, "or"));
}

}  // namespace

Settings backend_settings(TritonBackend* backend) {
  return read_backend_settings(json_of(ask(TRITONBACKEND_BackendConfig, backend)));
}

LoadedModel::LoadedModel(TritonModel* handle)
    : config_(read_model_config(config_json(handle))),
      options_(options_from(config_.parameters)),
      model_(Model::load(model_path(handle, config_.file_name))) {
  const Contract contract(model_, options_.graph);
  const Description description = contract.describe();
  can_join_ = can_join_requests(description);

  const bool completes = ask(TRITONBACKEND_ModelAutoCompleteConfig, handle);
  std::string json = config_json(handle);
  if (completes) json = completed_config(json, description, default_batch(handle));
  for (const std::string& warning : check_config(json, contract)) log_to_server(Severity::kWarning, warning.c_str());
  if (completes) set_config(handle, json);
  config_ = read_model_config(json);
}

void LoadedModel::restore_scalars(Tensors& inputs) const {
  for (const Port& port : model_.data()->graph(options_.graph).inputs) {
    const auto given = inputs.find(port.name);
    if (port.shape->empty() && given != inputs.end() && given->second.shape() == Shape{1})
      given->second = given->second.reshaped({});
  }
}

Engine LoadedModel::engine_for(TritonInstance* instance) {
  EngineOptions options = options_;
  if (!config_.parameters.contains("device")) {
    const InstanceKind kind = ask(TRITONBACKEND_ModelInstanceKind, instance);
    if (kind == InstanceKind::kCpu) options.device = "cpu";
    if (kind == InstanceKind::kGpu)
      options.device = fmt::format("cuda:{}", ask(TRITONBACKEND_ModelInstanceDeviceId, instance));
  }
  const std::lock_guard lock(mutex_);
  return engines_.try_emplace(options.device, model_, options).first->second;
}

}  // namespace pliant::triton
