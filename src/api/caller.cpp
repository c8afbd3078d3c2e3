#include "api/caller.h"

#include <algorithm>
#include <cmath>

#include "base/element.h"
#include "base/fail.h"
#include "base/text.h"
#include "ops/value.h"
#include "runtime/summary.h"
#include "stages/runner.h"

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
      if (graph.weights.contains(name)) fail("'{}' is a weight of the model, not an input; leave it out", name);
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

/// An element of an input that sets a shape. Exporters write "to the end" as int64's limits, which may be rounded.
double shape_value(const std::string& name, const Tensor& tensor, int64_t index) {
  constexpr double kLimit = 0x1p63;
  const double value = read_real(tensor.type(), tensor.data(), index);
  if (tensor.type() != DType::kI64 || std::abs(value) == kLimit) return value;
  const int64_t whole = read_integer(tensor.type(), tensor.data(), index);
  if (static_cast<int64_t>(value) != whole) {
    fail("'{}' holds {}, but its values set a shape, and such values must lie within 2^53 of 0", name, whole);
  }
  return value;
}

void check_output_names(const Graph& graph, const Tensors& outputs) {
  const std::vector<Port>& ports = graph.outputs;
  for (const auto& [name, tensor] : outputs) {
    if (std::ranges::count(ports, name, &Port::name) > 0) continue;
    fail("this model has no output '{}': it gives {}{}", name, quoted_list(names_of(ports)),
         suggestion(name, names_of(ports)));
  }
}

void check_output(const std::string& name, const Tensor& tensor, DType type, const Shape& shape, Location location) {
  if (tensor.type() == type && tensor.shape() == shape && tensor.location() == location && is_aligned(tensor)) return;
  fail("the output '{}' must be an aligned {} {} on {}, not {} {} on {}", name, name_of(type), to_string(shape),
       place_of(location), name_of(tensor.type()), to_string(tensor.shape()), place_of(tensor.location()));
}

void add_step_times(Executor& executor, const Plan& plan, const std::shared_ptr<const BoundPlan>& bound,
                    const Arguments& arguments, std::vector<StepTime>& steps) {
  const std::vector<double> times = executor.profile(bound, arguments);
  for (size_t i = 0; i < times.size(); ++i) {
    const Step& step = plan.steps[i];
    steps.push_back({step.nodes.empty() ? "output" : step.nodes.front(), summarise(plan, step, bound->binding()),
                     times[i], step.nodes});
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
      between_stages_(compiled.backend()),
      executor_(compiled.backend().make_executor(stream)) {}

Tensors Caller::run(const Tensors& inputs) {
  Call call = take_inputs(inputs);
  Tensors outputs = call.prepared->staged != nullptr ? run_stages(call) : run_whole(call);
  executor_->synchronize();
  for (auto& [name, tensor] : outputs) tensor = copy_to_host(compiled_.backend(), tensor);
  return outputs;
}

void Caller::enqueue(const Tensors& inputs, Tensors& outputs) {
  Call call = take_inputs(inputs);
  check_output_names(compiled_.graph(), outputs);
  if (call.prepared->staged != nullptr) return enqueue_stages(call, outputs);
  take_outputs(call, outputs);
  executor_->run(call.prepared->bound, call.arguments);
}

std::vector<StepTime> Caller::profile(const Tensors& inputs) {
  Call call = take_inputs(inputs);
  std::vector<StepTime> steps;
  if (call.prepared->staged != nullptr) {
    run_stages(call, &steps);
    return steps;
  }
  Tensors outputs;
  take_outputs(call, outputs);
  add_step_times(*executor_, call.prepared->executable->plan(), call.prepared->bound, call.arguments, steps);
  return steps;
}

Tensors Caller::run_whole(Call& call) {
  const Location location = compiled_.backend().location();
  const Plan& plan = call.prepared->executable->plan();
  Tensors outputs;
  for (size_t i = 0; i < plan.outputs.size() && location.kind != Location::kHost; ++i) {
    const Buffer& buffer = plan.buffer(plan.outputs[i]);
    void* memory =
        stage(staged_outputs_[i], call.prepared->bound->binding().bytes[static_cast<size_t>(plan.outputs[i])]);
    outputs[buffer.name] = Tensor(buffer.type, call.prepared->output_shapes[i], memory, nullptr, location);
  }
  take_outputs(call, outputs);
  executor_->run(call.prepared->bound, call.arguments);
  return outputs;
}

Tensors Caller::run_stages(const Call& call, std::vector<StepTime>* times) {
  std::vector<Held> inputs;
  for (size_t i = 0; i < call.prepared->inputs.size(); ++i) {
    RunValue input = call.prepared->inputs[i];
    if (!input.elements) input.memory = {std::shared_ptr<void>(), call.arguments.inputs[i]};
    inputs.push_back(std::make_shared<const RunValue>(std::move(input)));
  }
  const auto launch = [&](const Plan& plan, const std::shared_ptr<const BoundPlan>& bound, const Arguments& arguments) {
    times != nullptr ? add_step_times(*executor_, plan, bound, arguments, *times) : executor_->run(bound, arguments);
  };
  std::vector<Tensor> results;
  try {
    results = Runner(compiled_.backend(), *executor_, between_stages_, launch).run(*call.prepared->staged, inputs);
  } catch (...) {
    executor_->synchronize();  // earlier stages may still be reading the inputs, and a fault of theirs came first
    throw;
  }
  Tensors outputs;
  for (size_t i = 0; i < results.size(); ++i) outputs[compiled_.graph().outputs[i].name] = std::move(results[i]);
  return outputs;
}

void Caller::enqueue_stages(const Call& call, Tensors& outputs) {
  Backend& backend = compiled_.backend();
  const Tensors results = run_stages(call);
  const std::vector<Port>& ports = compiled_.graph().outputs;
  for (size_t i = 0; i < ports.size(); ++i) {
    const Tensor& result = results.at(ports[i].name);
    const auto given = outputs.find(ports[i].name);
    if (given == outputs.end() || std::ranges::count(call.prepared->output_shapes[i], -1) > 0) {
      outputs[ports[i].name] = result;
    } else if (given->second.data() != result.data()) {
      check_output(ports[i].name, given->second, result.type(), result.shape(), backend.location());
      executor_->synchronize();
      backend.copy(given->second.data(), result.data(), result.bytes());
    }
  }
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
      values[name].push_back(shape_value(name, tensor, i));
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
  for (size_t i = 0; i < plan.outputs.size(); ++i) {
    const Buffer& buffer = plan.buffer(plan.outputs[i]);
    const Shape& shape = call.prepared->output_shapes[i];
    if (!outputs.contains(buffer.name)) outputs.emplace(buffer.name, allocate_on(backend, buffer.type, shape));
    const Tensor& tensor = outputs.at(buffer.name);
    check_output(buffer.name, tensor, buffer.type, shape, backend.location());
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
