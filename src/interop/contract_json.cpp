#include "interop/contract_json.h"

#include <nlohmann/json.hpp>

namespace pliant::interop {
namespace {

using Json = nlohmann::ordered_json;

Json axis_json(const AxisDescription& axis) {
  Json json{{"text", axis.text}, {"size", axis.size ? Json(*axis.size) : Json()}, {"batch", axis.is_batch}};
  if (axis.rule.empty()) return json;
  json["rule"] = axis.rule;
  json["proved"] = !axis.checked_up_to;
  if (axis.checked_up_to) json["checked_up_to"] = *axis.checked_up_to;
  if (!axis.fixed_by.empty()) json["fixed_by"] = axis.fixed_by;
  return json;
}

Json ports_json(const std::vector<PortDescription>& ports) {
  Json list = Json::array();
  for (const PortDescription& port : ports) {
    Json json{{"name", port.name}, {"type", name_of(port.type)}, {"shape", Json::array()}, {"axes", Json::array()}};
    for (const AxisDescription& axis : port.axes) {
      json["shape"].push_back(axis.size ? Json(*axis.size) : Json(axis.text));
      json["axes"].push_back(axis_json(axis));
    }
    if (port.sets_shape) json["sets_shape"] = true;
    list.push_back(std::move(json));
  }
  return list;
}

Json problem_json(const Problem& problem) {
  Json json{{"input", problem.input}};
  if (problem.axis) json["axis"] = *problem.axis;
  if (problem.got) json["got"] = *problem.got;
  json["node"] = problem.node.empty() ? Json() : Json(problem.node);
  if (problem.axis) json["nearest"] = problem.nearest;
  json["message"] = problem.message;
  return json;
}

}  // namespace

Json description_json(const Description& description) {
  return {{"inputs", ports_json(description.inputs)},
          {"outputs", ports_json(description.outputs)},
          {"conditions", description.conditions},
          {"definitions", description.definitions},
          {"runtime_checks", description.runtime_checks},
          {"warnings", description.warnings},
          {"caveats", description.caveats}};
}

Json verdict_json(const Verdict& verdict) {
  Json json{{"ok", verdict.ok()}, {"problems", Json::array()}, {"nearest", verdict.nearest}};
  for (const Problem& problem : verdict.problems) json["problems"].push_back(problem_json(problem));
  if (!verdict.nearest_values.empty()) json["nearest_values"] = verdict.nearest_values;
  json["outputs"] = Json::object();
  for (const auto& [name, shape] : verdict.outputs) {
    Json& sizes = json["outputs"][name] = Json::array();
    for (const std::optional<int64_t>& size : shape) sizes.push_back(size ? Json(*size) : Json());
  }
  json["runtime_checks"] = verdict.runtime_checks;
  json["warnings"] = verdict.warnings;
  return json;
}

}  // namespace pliant::interop
