#include "interop/onnxruntime/fused_node.h"

#include <algorithm>
#include <numeric>

#include "base/fail.h"
#include "interop/engine_settings.h"
#include "interop/onnxruntime/host_graph.h"

namespace pliant::ort {
namespace {

Graph whole_graph(const OrtGraph* graph) {
  const HostGraph host = read_graph(graph, Weights::kCopied);
  for (const HostNode& each : host.nodes) {
    if (!each.obstacle.empty()) fail_internal("{} can no longer be read: {}", each.node.name, each.obstacle);
  }
  std::vector<size_t> places(host.nodes.size());
  std::iota(places.begin(), places.end(), 0);
  return cut_out(host, places);
}

std::vector<size_t> places_of(const std::vector<Port>& ports, const std::vector<const OrtValueInfo*>& values) {
  std::vector<size_t> places;
  for (const Port& port : ports) {
    const auto found = std::ranges::find(values, port.name, [](const OrtValueInfo* value) { return name_of(value); });
    if (found == values.end()) fail_internal("ONNX Runtime does not pass '{}' to or from pliant's nodes", port.name);
    places.push_back(found - values.begin());
  }
  return places;
}

bool fits(const Port& port, const Shape& shape) {
  return port.shape && std::ranges::equal(*port.shape, shape, [](const DeclaredAxis& axis, int64_t size) {
           return axis.size.value_or(size) == size;
         });
}

}  // namespace

FusedNode::FusedNode(const OrtGraph* graph, const OrtNode* node, EngineOptions options)
    : OrtNodeComputeInfo{.ort_version_supported = kApiVersion},
      graph_(whole_graph(graph)),
      options_(std::move(options)),
      input_places_(places_of(graph_.inputs, ask_list(api().Node_GetNumInputs, api().Node_GetInputs, node))),
      output_places_(places_of(graph_.outputs, ask_list(api().Node_GetNumOutputs, api().Node_GetOutputs, node))) {
  CreateState = [](OrtNodeComputeInfo* self, OrtNodeComputeContext*, void** state) -> OrtStatus* {
    *state = self;
    return nullptr;
  };
  ReleaseState = [](OrtNodeComputeInfo*, void*) {};
  Compute = [](OrtNodeComputeInfo* self, void*, OrtKernelContext* context) {
    return guarded([&] { static_cast<FusedNode*>(self)->compute(context); });
  };

  const Ranks as_inferred(graph_.inputs.size());
  options_.keep_fp32 = interop::patterns_that_match(model_for(as_inferred), options_.keep_fp32);
  if (std::ranges::all_of(graph_.inputs, [](const Port& input) { return input.shape.has_value(); }))
    engine_for(as_inferred);
}

void FusedNode::compute(OrtKernelContext* context) {
  Tensors inputs;
  Ranks ranks;
  for (size_t i = 0; i < graph_.inputs.size(); ++i) {
    const OrtValue* value = nullptr;
    check(api().KernelContext_GetInput(context, input_places_[i], &value));
    const Shape& shape = inputs.emplace(graph_.inputs[i].name, view_of(value)).first->second.shape();
    ranks.push_back(fits(graph_.inputs[i], shape) ? std::nullopt : std::optional(shape.size()));
  }

  const Tensors outputs = engine_for(ranks).run(inputs);
  for (size_t i = 0; i < graph_.outputs.size(); ++i) {
    const Tensor result = outputs.at(graph_.outputs[i].name).converted(graph_.outputs[i].type);
    OrtValue* value = nullptr;
    check(api().KernelContext_GetOutput(context, output_places_[i], result.shape().data(), result.shape().size(),
                                        &value));
    void* memory = nullptr;
    check(api().GetTensorMutableData(value, &memory));
    std::copy_n(static_cast<const char*>(result.data()), result.bytes(), static_cast<char*>(memory));
  }
}

// Inside a graph, ONNX Runtime's shapes may be missing, or follow from annotations that are wrong.
const Engine& FusedNode::engine_for(const Ranks& ranks) {
  const std::lock_guard lock(mutex_);
  if (const auto found = engines_.find(ranks); found != engines_.end()) return found->second;
  return engines_.try_emplace(ranks, model_for(ranks), options_).first->second;
}

Model FusedNode::model_for(const Ranks& ranks) const {
  const auto model = std::make_shared<ModelData>(ModelData{.source = "ONNX Runtime's graph", .graphs = {graph_}});
  for (size_t i = 0; i < ranks.size(); ++i) {
    if (ranks[i]) model->graphs[0].inputs[i].shape.emplace(*ranks[i]);
  }
  return Model(model);
}

}  // namespace pliant::ort
