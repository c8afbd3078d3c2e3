#include "tasks/device_engine.h"

#include <algorithm>

#include "base/pattern.h"
#include "graph/model_data.h"
#include "graph/subgraphs.h"

namespace pliant {
namespace {

EngineOptions with_own_patterns(const Model& model, EngineOptions options) {
  std::erase_if(options.keep_fp32, [&](const std::string& pattern) {
    return std::ranges::none_of(graphs_within(model.data()->graph(options.graph)), [&](const Graph* part) {
      return std::ranges::any_of(part->nodes, [&](const Node& node) { return matches_pattern(node.name, pattern); });
    });
  });
  return options;
}

}  // namespace

DeviceEngine::DeviceEngine(const Model& model, const EngineOptions& options)
    : engine_(model, with_own_patterns(model, options)), memory_(engine_.device()) {
  for (const Port& port : model.data()->graph(options.graph).outputs) output_types_[port.name] = port.type;
}

Context DeviceEngine::take_context() const {
  const std::lock_guard lock(mutex_);
  if (idle_.empty()) return Context(engine_);
  Context context = std::move(idle_.back());
  idle_.pop_back();
  return context;
}

Tensors DeviceEngine::run(const Tensors& inputs, const Values& values) const {
  Shapes shapes;
  for (const auto& [name, tensor] : inputs) shapes[name] = tensor.shape();
  Tensors outputs;
  for (const auto& [name, shape] : engine_.prepare(shapes, values).outputs) {
    if (std::ranges::count(shape, -1) == 0) outputs[name] = memory_.lend(output_types_.at(name), shape);
  }
  Context context = take_context();
  context.enqueue(inputs, outputs);
  context.synchronize();
  const std::lock_guard lock(mutex_);
  idle_.push_back(std::move(context));
  return outputs;
}

}  // namespace pliant
