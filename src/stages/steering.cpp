#include <algorithm>

#include "base/fail.h"
#include "contract/run_time.h"
#include "ops/control.h"
#include "stages/runner.h"

// The nodes that the host runs itself: If, Loop, and a loop's work on sequences.
namespace pliant {
namespace {

Held held(RunValue value) { return std::make_shared<const RunValue>(std::move(value)); }

/// One number, as a scalar unless the port declares an axis.
Held number_for(const Port& port, DType type, Number number) {
  const size_t rank = port.shape && !port.shape->empty() ? 1 : 0;
  return held({ValueKind::kTensor, type, std::vector<Number>(rank, {1}), std::vector{number}});
}

Port port_for(const std::string& name, const RunValue& value) {
  Port port{name, value.type, std::vector<DeclaredAxis>{}};
  for (const Number& size : value.sizes) port.shape->push_back({size.value});
  return port;
}

/// The types and shapes that a body's outputs would have after a trip that is not made. They are the declared ones
/// where a trace cannot tell, and a size that is still open is 0.
std::vector<Port> outputs_without_a_trip(const StagedGraph& body, const std::vector<Held>& inputs, const Frame& outer) {
  const Scope& scope = body.scope();
  Graph alone{.opset = scope.graphs().front()->opset, .outputs = scope.graph().outputs, .nodes = scope.graph().nodes};
  Frame frame = inputs;
  frame.resize(scope.size());
  for (const Scope::Capture& capture : scope.captures()) frame[capture.own] = outer[capture.outer];
  for (Slot slot = 0; slot < scope.size(); ++slot) {
    const Held& value = frame[slot];
    if (scope.weight(slot) != nullptr) alone.weights[scope.name(slot)] = *scope.weight(slot);
    if (!value || value->kind != ValueKind::kTensor) continue;
    if (value->elements && slot > 0) {
      alone.weights[scope.name(slot)] = value->known_tensor();
    } else {
      alone.inputs.push_back(port_for(scope.name(slot), *value));
    }
  }
  Trace traced{.complete = false};
  try {
    traced = trace(alone, body.compiler().dims);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a body that is never entered may be unfit to run
  }
  for (Port& port : alone.outputs) {
    if (!traced.complete) continue;
    const TracedValue& value = traced.values.at(port.name);
    port = {port.name, value.type, std::vector<DeclaredAxis>{}};
    for (const Dim size : value.shape) port.shape->push_back({size.is_constant() ? size.constant() : 0});
  }
  return alone.outputs;
}

}  // namespace

void Runner::steer(StagedGraph& graph, const Node& node, Frame& frame) {
  const Scope& scope = graph.scope();
  Values inputs;
  for (const std::string& name : node.inputs) inputs.push_back(name.empty() ? nullptr : frame[scope.slot(name)]);
  Values outputs;
  try {
    if (node.op == "If") {
      const bool holds = read_scalar(inputs.at(0), "condition") != 0;
      outputs = run_graph(graph.body(node, holds ? "then_branch" : "else_branch"), {}, frame);
    } else {
      outputs = node.op == "Loop" ? run_loop(graph, node, inputs, frame) : Values{edit_sequence(node, inputs)};
    }
    if (outputs.size() < node.outputs.size()) fail("it gives {} outputs, not {}", outputs.size(), node.outputs.size());
  } catch (const ShapeError&) {
    throw;
  } catch (const Error& error) {
    throw Error(error.kind(), fmt::format("{} ({}): {}", node.name, node.op, error.what()));
  }
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (!node.outputs[i].empty()) frame[scope.slot(node.outputs[i])] = outputs[i];
  }
}

Runner::Values Runner::run_loop(StagedGraph& graph, const Node& node, const Values& inputs, const Frame& frame) {
  const size_t count = carried_count(node);
  StagedGraph& body = graph.body(node, "body");
  const std::vector<Port>& ports = body.scope().graph().inputs;
  const int64_t limit = !inputs.empty() && inputs[0] ? read_scalar(inputs[0], "count of trips") : Interval{}.high;
  bool goes_on = inputs.size() < 2 || !inputs[1] || read_scalar(inputs[1], "condition") != 0;

  Values state{nullptr, number_for(ports[1], DType::kBool, {1})};
  for (size_t i = 0; i < count; ++i) state.push_back(carried(inputs[2 + i]));
  std::vector<Values> collected(std::max(node.outputs.size(), count) - count);
  int64_t trip = 0;
  for (;; ++trip) {
    state[0] = number_for(ports[0], DType::kI64, {trip, new_origin(), 0});
    if (trip >= limit || !goes_on) break;
    const Values results = run_graph(body, state, frame);
    goes_on = read_scalar(results[0], "condition") != 0;
    for (size_t i = 0; i < count; ++i) state[2 + i] = carried(results[1 + i]);
    for (size_t i = 0; i < collected.size(); ++i) collected[i].push_back(results[1 + count + i]);
  }

  Values outputs(state.begin() + 2, state.end());
  if (trip > 0 || collected.empty()) {
    for (const Values& items : collected) outputs.push_back(stacked(node, items));
    return outputs;
  }
  const std::vector<Port> items = outputs_without_a_trip(body, state, frame);
  for (size_t i = 1 + count; i < items.size(); ++i) {
    RunValue none{ValueKind::kTensor, items[i].type, {{0, new_origin(), 0}}, {}, pool_.allocate(0)};
    for (const DeclaredAxis& axis : items[i].shape.value_or(std::vector<DeclaredAxis>{}))
      none.sizes.push_back({axis.size.value_or(0)});
    outputs.push_back(held(std::move(none)));
  }
  return outputs;
}

/// A carried value must look alike on every trip, or the body would be traced again: whole numbers are not constants,
/// and reals, which are seldom sizes, lie on the device.
Held Runner::carried(const Held& value) {
  if (!value->elements) return value;
  if (is_float(value->type)) return uploaded(value);
  RunValue changing = *value;
  for (Number& element : *changing.elements) element = {element.value, new_origin()};
  return held(std::move(changing));
}

Held Runner::stacked(const Node& loop, const Values& items) {
  RunValue whole{ValueKind::kTensor, items[0]->type, items[0]->sizes};
  for (const Held& item : items) {
    if (item->kind != ValueKind::kTensor) fail("it can only stack tensors, not {}", name_of(item->kind));
    if (item->type != whole.type) fail("its trips give {} and {}", name_of(whole.type), name_of(item->type));
    if (item->shape() == whole.shape()) continue;
    throw ShapeError(
        refuse_at_run(loop, fmt::format("stacks what its trips give, which must be alike, and they are {} and {}",
                                        to_string(whole.shape()), to_string(item->shape()))));
  }
  const size_t item_bytes = whole.bytes();
  whole.sizes.insert(whole.sizes.begin(), {std::ssize(items), new_origin(), 0});
  whole.memory = pool_.allocate(whole.bytes());
  for (size_t i = 0; i < items.size(); ++i) copy_to(static_cast<char*>(whole.memory.get()) + i * item_bytes, *items[i]);
  return held(std::move(whole));
}

Held Runner::edit_sequence(const Node& node, const Values& inputs) {
  if (node.op == "Identity") return inputs[0];
  if (inputs[0]->kind != ValueKind::kSequence) fail("it needs a sequence, not {}", name_of(inputs[0]->kind));
  const Values& items = inputs[0]->items;
  if (node.op == "SequenceLength") return number_for({}, DType::kI64, {std::ssize(items), new_origin(), 0});

  const bool inserts = node.op == "SequenceInsert";
  const size_t given = inserts ? 2 : 1;
  if (node.op != "SequenceErase" && (inputs.size() < 2 || !inputs[1])) fail("it lacks its input 1");
  const int64_t last = inserts ? std::ssize(items) : -1;
  const int64_t position = inputs.size() > given && inputs[given] ? read_scalar(inputs[given], "position") : last;
  const size_t place = place_in_sequence(position, items.size(), inserts);
  if (node.op == "SequenceAt") return items[place];

  RunValue edited = *inputs[0];
  const auto at = edited.items.begin() + static_cast<ptrdiff_t>(place);
  if (inserts && (inputs[1]->kind != ValueKind::kTensor || (!items.empty() && inputs[1]->type != items[0]->type)))
    fail("a sequence holds tensors of one type");
  inserts ? edited.items.insert(at, inputs[1]) : edited.items.erase(at);
  return held(std::move(edited));
}

int64_t Runner::read_scalar(const Held& value, std::string_view what) {
  if (value->kind != ValueKind::kTensor || is_float(value->type) || element_count(value->shape()) != 1)
    fail("its {} must be one whole number or truth value", what);
  return fetched(value)->elements->front().value;
}

}  // namespace pliant
