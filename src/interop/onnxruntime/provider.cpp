#include "interop/onnxruntime/provider.h"

#include <algorithm>
#include <set>

#include "base/fail.h"
#include "base/text.h"
#include "interop/engine_settings.h"
#include "interop/onnxruntime/fused_node.h"
#include "interop/onnxruntime/partition.h"
#include "runtime/backend.h"

namespace pliant::ort {
namespace {

/// ONNX Runtime keeps a provider's options among the session's settings, under this.
constexpr std::string_view kOptionPrefix = "ep.pliantexecutionprovider.";
constexpr const char* kExcludeOption = "exclude_ops";

std::map<std::string, std::string> provider_options(const OrtSessionOptions* session) {
  const std::unique_ptr<OrtKeyValuePairs, decltype(api().ReleaseKeyValuePairs)> settings(
      ask(api().GetSessionOptionsConfigEntries, session), api().ReleaseKeyValuePairs);
  const char* const* keys = nullptr;
  const char* const* values = nullptr;
  size_t count = 0;
  api().GetKeyValuePairs(settings.get(), &keys, &values, &count);
  std::map<std::string, std::string> options;
  for (size_t i = 0; i < count; ++i) {
    if (std::string_view(keys[i]).starts_with(kOptionPrefix)) options[keys[i] + kOptionPrefix.size()] = values[i];
  }
  return options;
}

}  // namespace

Provider::Provider(const OrtSessionOptions* session, const OrtLogger* logger)
    : OrtEp{.ort_version_supported = kApiVersion}, logger_(logger) {
  GetName = [](const OrtEp*) noexcept { return kProviderName; };
  GetCapability = [](OrtEp* self, const OrtGraph* graph, OrtEpGraphSupportInfo* claims) noexcept {
    return guarded([&] { static_cast<Provider*>(self)->claim_nodes(graph, claims); });
  };
  Compile = [](OrtEp* self, const OrtGraph** graphs, const OrtNode** nodes, size_t count, OrtNodeComputeInfo** compiled,
               OrtNode**) noexcept {
    return guarded([&] { static_cast<Provider*>(self)->compile({graphs, count}, nodes, compiled); });
  };
  ReleaseNodeComputeInfos = [](OrtEp*, OrtNodeComputeInfo** compiled, size_t count) noexcept {
    for (OrtNodeComputeInfo* node : std::span(compiled, count)) delete static_cast<FusedNode*>(node);
  };

  for (const auto& [key, value] : provider_options(session)) set_option(key, value);
  options_.device = open_backend(options_.device, options_.threads)->name();
}

void Provider::set_option(const std::string& key, std::string_view value) {
  if (key == kExcludeOption) {
    excluded_operators_ = interop::comma_list(value);
  } else if (key == "graph" || !interop::apply_setting(options_, key, value)) {
    std::vector<std::string> known = interop::engine_setting_names();
    std::ranges::replace(known, "graph", kExcludeOption);
    fail("{} has no option '{}'; it has {}{}", kProviderName, key, quoted_list(known), suggestion(key, known));
  }
}

void Provider::claim_nodes(const OrtGraph* graph, OrtEpGraphSupportInfo* claims) const {
  // Bodies are offered before the If or Loop that holds them, which pliant takes whole or not at all.
  if (ask(api().Graph_GetParentNode, graph) != nullptr) return;

  HostGraph host = read_graph(graph, Weights::kBorrowed);
  for (HostNode& each : host.nodes) {
    if (std::ranges::count(excluded_operators_, each.node.op) > 0) each.obstacle = "exclude_ops names it";
    const char* owner = ask(api().Node_GetEpName, each.handle);
    if (owner != nullptr && *owner != '\0') each.obstacle = fmt::format("{} has taken it", owner);
  }

  const std::vector<Group> groups = partition(host);
  size_t taken = 0;
  for (const Group& group : groups) {
    std::vector<const OrtNode*> nodes;
    for (const size_t place : group) nodes.push_back(host.nodes[place].handle);
    const OrtNodeFusionOptions fusion{.ort_version_supported = kApiVersion, .drop_constant_initializers = true};
    check(api().GetEpApi()->EpGraphSupportInfo_AddNodesToFuse(claims, nodes.data(), nodes.size(), &fusion));
    taken += nodes.size();
  }
  for (const HostNode& each : host.nodes) {
    if (each.obstacle.empty()) continue;
    log_to(logger_, ORT_LOGGING_LEVEL_INFO,
           fmt::format("pliant leaves {} to ONNX Runtime: {}", each.node.name, each.obstacle));
  }
  log_to(logger_, ORT_LOGGING_LEVEL_INFO,
         fmt::format("pliant takes {} of {} nodes, in {} group{}, on {}", taken, host.nodes.size(), groups.size(),
                     groups.size() == 1 ? "" : "s", options_.device));
}

void Provider::compile(std::span<const OrtGraph*> graphs, const OrtNode** nodes, OrtNodeComputeInfo** compiled) const {
  std::vector<std::unique_ptr<FusedNode>> fused;
  std::set<std::string> unmatched(options_.keep_fp32.begin(), options_.keep_fp32.end());
  for (size_t i = 0; i < graphs.size(); ++i) {
    fused.push_back(std::make_unique<FusedNode>(graphs[i], nodes[i], options_));
    for (const std::string& pattern : fused.back()->kept_in_fp32()) unmatched.erase(pattern);
  }
  for (const std::string& pattern : unmatched)
    log_to(logger_, ORT_LOGGING_LEVEL_WARNING, fmt::format("keep_fp32 '{}' matches no node that pliant runs", pattern));
  for (size_t i = 0; i < graphs.size(); ++i) compiled[i] = fused[i].release();
}

}  // namespace pliant::ort
