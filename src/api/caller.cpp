#include "api/caller.h"

#include <algorithm>

#include "base/element.h"
#include "base/fail.h"
#include "base/text.h"
#include "ops/value.h"
#include "runtime/summary.h"

namespace pliant {
namespace {

bool is_aligned(const Tensor& tensor) {
  return reinterpret_cast<uintptr_t>(tensor.data()) % size_of(tensor.type()) == 0;
}

std::string place_of(Location location) {
  return location.kind == Location::kHost ? "the host" : fmt::format("cuda:{}", location.index);
}

std::vector<std::string> names_of(const std::vector<Port>& ports) {
  std::vector<std::string> names;
  for (const Port& port : ports) names.push_back(port.name);
  return names;
}

void check_names_and_types(const Graph& graph, const Tensors& inputs) {
  for (const auto& [name, tensor] : inputs) {
    const auto is_named = [&, &wanted = name](const Port& port) { return port.name == wanted; };
    const auto port = std::find_if(graph.inputs.begin(), graph.inputs.end(), is_named);
    if (port == graph.inputs.end()) {
      const std::vector<std::string> names = names_of(graph.inputs);
      fail("this model has no input '{}': it takes {}{}", name, names.empty() ? "none" : quoted_list(names),
           suggestion(name, names));
    }
    if (port->type != tensor.type()) fail("'{}' must be {}, not {}", name, name_of(port->type), name_of(tensor.type()));
  }
  for (const Port& port : graph.inputs) {
    if (!inputs.contains(port.name))
      fail("the input '{}' is missing: this model takes {}", port.name, quoted_list(names_of(graph.inputs)));
  }
}

}  // namespace

Tensor allocate_on(Backend& backend, DType type, const Shape& shape) {
  const std::shared_ptr<void> memory = backend.allocate(static_cast<size_t>(element_count(shape)) * size_of(type));
  return {type, shape, memory.get(), memory, backend.location()};
}

Tensor copy_to_host(Backend& backend, const Tensor& tensor) {
  if (tensor.location().kind == Location::kHost) return tensor;
  if (tensor.location() != backend.location())
    fail("this tensor is on {}, and the engine on {}", place_of(tensor.location()), backend.name());
  Tensor copy(tensor.type(), tensor.shape());
  backend.copy(copy.data(), tensor.data(), tensor.bytes());
  return copy;
}

Caller::Caller(CompiledGraph& compiled, void* stream)
    : compiled_(compiled),
      staged_inputs_(compiled.graph().inputs.size()),
      staged_outputs_(compiled.graph().outputs.size()),
      executor_(compiled.backend().make_executor(stream)) {}

Tensors Caller::run(const Tensors& inputs) {
  Backend& backend = compiled_.backend();
  Call call = take_inputs(inputs);
  const Plan& plan = call.prepared->executable->plan();
  Tensors outputs;
  for (size_t i = 0; i < plan.outputs.size() && backend.location().kind != Location::kHost; ++i) {
    const Buffer& buffer = plan.buffer(plan.outputs[i]);
    void* memory =
        stage(staged_outputs_[i], call.prepared->bound->binding().bytes[static_cast<size_t>(plan.outputs[i])]);
    outputs[buffer.name] = Tensor(buffer.type, call.prepared->output_shapes[i], memory, nullptr, backend.location());
  }
  take_outputs(call, outputs);
  executor_->run(call.prepared->bound, call.arguments);
  executor_->synchronize();
  for (auto& [name, tensor] : outputs) tensor = copy_to_host(backend, tensor);
  return outputs;
}

void Caller::enqueue(const Tensors& inputs, Tensors& outputs) {
  Call call = take_inputs(inputs);
  take_outputs(call, outputs);
  executor_->run(call.prepared->bound, call.arguments);
}

std::vector<StepTime> Caller::profile(const Tensors& inputs) {
  Call call = take_inputs(inputs);
  Tensors outputs;
  take_outputs(call, outputs);
  const std::vector<double> times = executor_->profile(call.prepared->bound, call.arguments);
  const Plan& plan = call.prepared->executable->plan();
  std::vector<StepTime> steps;
  for (size_t i = 0; i < times.size(); ++i) {
    const Step& step = plan.steps[i];
    steps.push_back({step.nodes.empty() ? "output" : step.nodes.front(),
                     summarise(plan, step, call.prepared->bound->binding()), times[i]});
  }
  return steps;
}

Caller::Call Caller::take_inputs(const Tensors& inputs) {
  const Graph& graph = compiled_.graph();
  Backend& backend = compiled_.backend();
  check_names_and_types(graph, inputs);
  Shapes shapes;
  for (const auto& [name, tensor] : inputs) shapes.emplace(name, tensor.shape());
  Values values;
  for (const std::string& name : compiled_.value_inputs()) {
    if (inputs.at(name).location().kind != Location::kHost) executor_->synchronize();
    const Tensor tensor = copy_to_host(backend, inputs.at(name));
    for (int64_t i = 0; i < tensor.count() && tensor.count() <= kMostTrackedElements; ++i) {
      values[name].push_back(read_real(tensor.type(), tensor.data(), i));
    }
  }

  Call call{compiled_.prepare(shapes, values), {}};
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    const Tensor& tensor = inputs.at(graph.inputs[i].name);
    void* memory = tensor.data();
    if (tensor.location() != backend.location() || !is_aligned(tensor)) {
      if (tensor.location().kind != Location::kHost) {
        fail("'{}' is on {}, and must be aligned and on {} or the host", graph.inputs[i].name,
             place_of(tensor.location()), backend.name());
      }
      memory = stage(staged_inputs_[i], tensor.bytes());
      executor_->upload(memory, tensor.data(), tensor.bytes());
    }
    call.arguments.inputs.push_back(memory);
  }
  return call;
}

void Caller::take_outputs(Call& call, Tensors& outputs) {
  Backend& backend = compiled_.backend();
  const Plan& plan = call.prepared->executable->plan();
  const std::vector<Port>& ports = compiled_.graph().outputs;
  for (const auto& [name, tensor] : outputs) {
    if (std::none_of(ports.begin(), ports.end(),
                     [&, &wanted = name](const Port& port) { return port.name == wanted; })) {
      fail("this model has no output '{}': it gives {}{}", name, quoted_list(names_of(ports)),
           suggestion(name, names_of(ports)));
    }
  }
  for (size_t i = 0; i < plan.outputs.size(); ++i) {
    const Buffer& buffer = plan.buffer(plan.outputs[i]);
    const Shape& shape = call.prepared->output_shapes[i];
    if (!outputs.contains(buffer.name)) outputs.emplace(buffer.name, allocate_on(backend, buffer.type, shape));
    const Tensor& tensor = outputs.at(buffer.name);
    if (tensor.type() != buffer.type || tensor.shape() != shape || tensor.location() != backend.location() ||
        !is_aligned(tensor)) {
      fail("the output '{}' must be an aligned {} {} on {}, not {} {} on {}", buffer.name, name_of(buffer.type),
           to_string(shape), place_of(backend.location()), name_of(tensor.type()), to_string(tensor.shape()),
           place_of(tensor.location()));
    }
    call.arguments.outputs.push_back(tensor.data());
  }
}

void* Caller::stage(Staging& staging, size_t bytes) {
  if (!staging.memory || staging.bytes < bytes) {
    executor_->synchronize();  // an earlier run may still be reading the old memory
    const size_t capacity = std::max({bytes, staging.bytes + staging.bytes / 2, size_t{1}});
    staging = {};
    staging = {compiled_.backend().allocate(capacity), capacity};
  }
  return staging.memory.get();
}

}  // namespace pliant
