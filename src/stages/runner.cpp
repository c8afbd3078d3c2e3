#include "stages/runner.h"

#include <unordered_set>
#include <utility>

#include "base/element.h"
#include "base/interrupt.h"
#include "ops/control.h"
#include "shape/real.h"

namespace pliant {
namespace {

/// Makes the values that a stage leaves behind.
struct Exporter {
  const StageCall& call;
  MemoryPool& pool;
  /// The origin of the number at place 0 of the call's sizes.
  int64_t first_origin;
  std::vector<std::shared_ptr<void>> outputs;

  std::vector<Number> numbers(const std::vector<Term>& terms) const {
    std::vector<Number> result;
    result.reserve(terms.size());
    for (const Term& term : terms) {
      int64_t origin =
          term.dim.kind() == DimKind::kSymbol ? call.origins[static_cast<size_t>(term.dim.id())] : Number::kConstant;
      if (origin == Number::kConstant && !term.dim.is_constant())
        origin = first_origin + static_cast<int64_t>(term.place);
      result.push_back({call.sizes[term.place], origin, term.least});
    }
    return result;
  }

  Held make(const Form& form) {
    RunValue value{form.kind, form.type, numbers(form.sizes)};
    if (form.elements) value.elements = numbers(*form.elements);
    if (form.input) value.memory = call.inputs[*form.input];
    if (form.output) {
      std::shared_ptr<void>& memory = outputs[*form.output];
      if (!memory) memory = pool.allocate(value.bytes());
      value.memory = memory;
    }
    for (const Form& item : form.items) value.items.push_back(make(item));
    return std::make_shared<const RunValue>(std::move(value));
  }
};

}  // namespace

std::vector<Tensor> Runner::run(StagedGraph& graph, const std::vector<Held>& inputs) {
  const Values results = run_graph(graph, inputs, {});
  std::vector<Tensor> tensors;
  std::unordered_set<void*> given;
  for (size_t i = 0; i < results.size(); ++i) {
    expect_tensor_output(graph.scope().graph().outputs[i].name, results[i]->kind);
    const Held value = uploaded(results[i]);
    std::shared_ptr<void> memory = value->memory;
    if (memory.use_count() == 0 || !given.insert(memory.get()).second) {  // an input, or another output
      memory = pool_.allocate(value->bytes());
      copy_to(memory.get(), *value);
    }
    tensors.emplace_back(value->type, value->shape(), memory.get(), memory, backend_.location());
  }
  pool_.trim();
  return tensors;
}

Runner::Values Runner::run_graph(StagedGraph& graph, const Values& inputs, const Frame& outer) {
  const Scope& scope = graph.scope();
  Frame frame = inputs;
  frame.resize(scope.size());
  for (const Scope::Capture& capture : scope.captures()) frame[capture.own] = outer[capture.outer];

  for (Stage* stage = &graph.first_stage(); stage != nullptr;) {
    allow_interrupt();
    StageCall call = stage->prepare(frame);
    run_plan(call, frame);
    call.inputs.clear();
    const StageTrace& trace = call.variant->trace;
    for (const StageTrace::Read& read : trace.reads) {
      expect_few_elements(scope.name(read.slot), element_count(frame[read.slot]->shape()));
      frame[read.slot] = fetched(frame[read.slot], read);
    }
    for (const size_t node : trace.steered_nodes) steer(graph, scope.graph().nodes[node], frame);
    for (const Slot slot : trace.released) frame[slot] = nullptr;
    stage = call.variant->next;
  }
  Values outputs;
  for (const Slot slot : scope.outputs()) outputs.push_back(frame[slot]);
  return outputs;
}

void Runner::run_plan(const StageCall& call, Frame& frame) {
  const Plan& plan = call.variant->executable->plan();
  Exporter exporter{call, pool_, last_origin_ + 1, std::vector<std::shared_ptr<void>>(plan.outputs.size())};
  last_origin_ += std::ssize(call.sizes);
  for (const auto& [slot, form] : call.variant->trace.exports) frame[slot] = exporter.make(form);
  if (plan.steps.empty()) return;

  Arguments arguments;
  for (const std::shared_ptr<void>& memory : call.inputs) arguments.inputs.push_back(memory.get());
  for (const std::shared_ptr<void>& memory : exporter.outputs) arguments.outputs.push_back(memory.get());
  is_busy_ = true;
  launch_(plan, call.bind(), arguments);
}

Held Runner::fetched(const Held& value, const StageTrace::Read& how) {
  if (value->elements) return value;
  const Tensor tensor(value->type, value->shape());
  wait();
  backend_.copy(tensor.data(), value->memory.get(), tensor.bytes());
  std::vector<Number> elements;
  for (int64_t i = 0; i < tensor.count(); ++i) {
    const int64_t element = is_float(value->type) ? real_constant(read_real(value->type, tensor.data(), i)).constant()
                                                  : read_integer(value->type, tensor.data(), i);
    elements.push_back({element, new_origin(), how.least});
  }
  for (const size_t i : how.constants) elements[i].origin = Number::kConstant;
  return std::make_shared<const RunValue>(RunValue{value->kind, value->type, value->sizes, std::move(elements)});
}

Held Runner::uploaded(const Held& value) {
  if (!value->elements) return value;
  const Tensor tensor = value->known_tensor();
  std::shared_ptr<void> memory = pool_.allocate(tensor.bytes());
  executor_.upload(memory.get(), tensor.data(), tensor.bytes());
  return std::make_shared<const RunValue>(RunValue{value->kind, value->type, value->sizes, {}, std::move(memory)});
}

void Runner::copy_to(void* place, const RunValue& value) {
  wait();
  const Tensor known = value.elements ? value.known_tensor() : Tensor();
  backend_.copy(place, value.elements ? known.data() : value.memory.get(), value.bytes());
}

void Runner::wait() {
  if (std::exchange(is_busy_, false)) executor_.synchronize();
}

}  // namespace pliant
