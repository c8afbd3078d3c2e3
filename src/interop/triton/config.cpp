#include "interop/triton/config.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "interop/profile/triton_config.h"
#include "interop/triton_types.h"

namespace pliant::triton {
namespace {

using Json = nlohmann::json;

constexpr int64_t kAnySize = -1;

bool lists_none(const Json& config, const char* side) { return config.value(side, Json::array()).empty(); }

/// Triton's dims cannot be empty, and with no batch axis nor can a reshape.
Json entry_for(const PortDescription& port, bool batches) {
  Shape dims;
  for (size_t axis = batches ? 1 : 0; axis < port.axes.size(); ++axis)
    dims.push_back(port.axes[axis].size.value_or(kAnySize));
  Json entry{{"name", port.name}, {"data_type", interop::config_type_name(port.type)}};
  entry["dims"] = dims.empty() ? Shape{1} : dims;
  if (dims.empty() && batches) entry["reshape"] = {{"shape", Json::array()}};
  return entry;
}

/// Fills in the whole side if it is empty, and otherwise the entries that give only a name.
void complete_side(Json& config, const char* side, const std::vector<PortDescription>& ports) {
  const bool batches = config.value("max_batch_size", 0) > 0;
  if (lists_none(config, side)) {
    for (const PortDescription& port : ports) config[side].push_back(entry_for(port, batches));
    return;
  }
  for (Json& entry : config[side]) {
    const auto port = std::ranges::find(ports, entry.value("name", ""), &PortDescription::name);
    if (port == ports.end()) continue;
    Json whole = entry_for(*port, batches);
    if (entry.value("data_type", "TYPE_INVALID") == "TYPE_INVALID") entry["data_type"] = whole["data_type"];
    whole.erase("data_type");
    if (lists_none(entry, "dims")) entry.update(whole);
  }
}

}  // namespace

Settings read_backend_settings(const std::string& json) { return Json::parse(json).value("cmdline", Settings{}); }

ModelConfig read_model_config(const std::string& json) {
  const Json config = Json::parse(json);
  ModelConfig result{config.value("default_model_filename", ""), config.value("max_batch_size", 0)};
  const Json parameters = config.value("parameters", Json::object());
  for (const auto& entry : parameters.items()) result.parameters[entry.key()] = entry.value().value("string_value", "");
  return result;
}

bool can_join_requests(const Description& description) {
  const auto has_rows = [](const PortDescription& port) {
    return !port.axes.empty() && port.axes[0].is_batch &&
           std::ranges::count(port.axes, true, &AxisDescription::is_batch) == 1;
  };
  const auto& inputs = description.inputs;
  // An output may also have several rows for each of a request's.
  const auto has_same_rows = [&](const PortDescription& output) {
    return has_rows(output) && std::ranges::any_of(inputs, [&](const PortDescription& input) {
             return input.axes[0].text == output.axes[0].text;
           });
  };
  return !inputs.empty() && std::ranges::all_of(inputs, has_rows) &&
         std::ranges::all_of(description.outputs, has_same_rows);
}

std::string completed_config(const std::string& json, const Description& description, int64_t default_batch) {
  Json config = Json::parse(json);
  if (lists_none(config, "input") && lists_none(config, "output") && can_join_requests(description)) {
    if (config.value("max_batch_size", 0) == 0) config["max_batch_size"] = default_batch;
    const bool has_scheduler = config.contains("dynamic_batching") || config.contains("sequence_batching");
    if (config["max_batch_size"] > 1 && !has_scheduler) config["dynamic_batching"] = Json::object();
  }
  complete_side(config, "input", description.inputs);
  complete_side(config, "output", description.outputs);
  return config.dump();
}

std::vector<std::string> check_config(const std::string& json, const Contract& contract) {
  // The reader of config.pbtxt reads JSON too. The scheduler is left out, as pliant joins only what it can.
  const Json config = Json::parse(json);
  std::string fields;
  for (const char* key : {"max_batch_size", "input", "output"}) {
    if (config.contains(key)) fields += fmt::format("{}: {}\n", key, config[key].dump());
  }
  interop::Report report = interop::check_triton_config(contract, fields);
  if (report.ok()) return std::move(report.warnings);
  std::string problems;
  for (const Problem& problem : report.problems) problems += problem.message + "\n";
  fail("the config does not fit the model: {}'pliant check MODEL --profile config.pbtxt' prints a corrected one",
       problems);
}

}  // namespace pliant::triton
