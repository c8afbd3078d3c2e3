#include "serve/models/placement.h"

#include <algorithm>
#include <map>

#include "base/fail.h"
#include "runtime/backend.h"

namespace pliant::serve {
namespace {

/// Opening a GPU takes some of its memory, so those that a group leaves out are not touched.
std::vector<std::string> devices_of(const InstanceGroup& group) {
  if (group.kind == "KIND_CPU") return {"cpu"};
  if (group.kind == "KIND_MODEL") return {"auto"};
  std::vector<std::string> gpus;
  try {
    for (const int64_t index : group.gpus) gpus.push_back(open_backend(fmt::format("cuda:{}", index))->name());
    while (group.gpus.empty()) gpus.push_back(open_backend(fmt::format("cuda:{}", gpus.size()))->name());
  } catch (const Error& error) {
    if (gpus.empty() && group.kind == "KIND_AUTO") return {"cpu"};
    if (gpus.size() < std::max<size_t>(group.gpus.size(), 1)) {
      fail_device("its config asks for a GPU, but {}; --device cpu overrules the config", error.what());
    }
  }
  return gpus;
}

/// The instances of one model would otherwise each start a thread on every core.
int share_of_cores(int instances) {
  for (const DeviceFact& fact : open_backend("cpu")->facts()) {
    if (fact.name == "threads") return std::max(std::stoi(fact.value) / instances, 1);
  }
  return 0;
}

}  // namespace

std::vector<Placement> place(const Model& model, const EngineOptions& options, const ModelConfig& config,
                             const ServingSettings& settings) {
  std::vector<InstanceGroup> groups = config.instance_groups;
  if (groups.empty()) groups.push_back({.kind = "KIND_MODEL", .count = settings.instances});
  std::vector<std::string> named = settings.devices;
  if (named.empty() && options.device != "auto") named = {options.device};
  std::map<std::string, int> instances;
  for (const InstanceGroup& group : groups) {
    for (const std::string& device : named.empty() ? devices_of(group) : named)
      instances[open_backend(device)->name()] += group.count;
  }
  std::vector<Placement> placements;
  for (const auto& [device, count] : instances) {
    EngineOptions own = options;
    own.device = device;
    if (device == "cpu" && own.threads == 0) own.threads = share_of_cores(count);
    placements.push_back({Engine(model, own), count});
  }
  return placements;
}

std::vector<InstanceGroup> instance_groups_of(const std::vector<Placement>& placements) {
  std::vector<InstanceGroup> groups;
  for (const auto& [engine, instances] : placements) {
    const std::string device = engine.device();
    groups.push_back(device.starts_with("cuda:") ? InstanceGroup{"KIND_GPU", instances, {std::stoi(device.substr(5))}}
                                                 : InstanceGroup{"KIND_CPU", instances});
  }
  return groups;
}

}  // namespace pliant::serve
