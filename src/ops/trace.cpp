#include "ops/trace.h"

#include <algorithm>
#include <map>

#include "base/fail.h"
#include "ops/op_context.h"
#include "ops/registry.h"
#include "ops/tracer.h"

namespace pliant {
namespace {

struct Uses {
  size_t count = 0;
  std::string first_node;
};

void collect_unsupported(const Graph& graph, std::map<std::string, Uses>& unsupported) {
  for (const Node& node : graph.nodes) {
    if (find_operator(node) == nullptr) {
      Uses& uses = unsupported[node.domain.empty() ? node.op : node.domain + "::" + node.op];
      if (uses.count++ == 0) uses.first_node = node.name;
    }
    for (const auto& [name, attribute] : node.attributes) {
      if (const auto* body = std::get_if<std::shared_ptr<const Graph>>(&attribute))
        collect_unsupported(**body, unsupported);
    }
  }
}

void refuse_unsupported(const Graph& graph) {
  if (graph.opset < kOldestOpset) {
    fail("this model uses ONNX opset {}, and pliant reads opset {} and later; onnx.version_converter can update it",
         graph.opset, kOldestOpset);
  }
  std::map<std::string, Uses> unsupported;
  collect_unsupported(graph, unsupported);
  if (unsupported.empty()) return;
  std::string list;
  for (const auto& [op, uses] : unsupported) {
    list += fmt::format("\n  {}: {}{}", op, uses.first_node,
                        uses.count > 1 ? fmt::format(" and {} more", uses.count - 1) : "");
  }
  fail("this model uses {} that pliant does not support:{}",
       unsupported.size() == 1 ? "an operator" : fmt::format("{} operators", unsupported.size()), list);
}

}  // namespace

std::vector<Symbol> symbols_of(const Graph& graph) {
  std::vector<Symbol> symbols;
  for (size_t input = 0; input < graph.inputs.size(); ++input) {
    const Port& port = graph.inputs[input];
    if (!port.shape)
      fail("the input '{}' does not say how many axes it has; export the model with its shape", port.name);
    for (size_t axis = 0; axis < port.shape->size(); ++axis) {
      if (!(*port.shape)[axis].size) symbols.push_back({input, axis});
    }
  }
  return symbols;
}

Trace trace(const Graph& graph, const std::shared_ptr<DimPool>& dims, const TraceOptions& options) {
  refuse_unsupported(graph);
  return Tracer(graph, dims, options).run();
}

Tracer::Tracer(const Graph& graph, const std::shared_ptr<DimPool>& dims, const TraceOptions& options)
    : options_(options), hint_(options.hint), scopes_{&graph} {
  trace_.plan.dims = dims;
  trace_.symbols = symbols_of(graph);
  hint_.resize(trace_.symbols.size(), 2);
}

Trace Tracer::run() && {
  const Graph& graph = *scopes_.front();
  for (size_t input = 0; input < graph.inputs.size(); ++input) define(graph.inputs[input].name, add_input(input));
  try {
    trace_nodes(graph);
  } catch (const Stop&) {
    trace_.complete = false;
    return std::move(trace_);
  }
  for (const Port& port : graph.outputs) {
    const Value value = find(port.name);
    if (!options_.lower) continue;
    const Value output = temporary(value.type, value.shape);
    emit(Map{}, value.shape, [&](const Dims& i) { return Store{output.at(i), value.at(i)}; });
    trace_.plan.buffer(output.buffer).role = BufferRole::kOutput;
    trace_.plan.buffer(output.buffer).name = port.name;
    trace_.plan.outputs.push_back(output.buffer);
  }
  return std::move(trace_);
}

std::vector<Value> Tracer::trace_body(const Graph& body) {
  scopes_.push_back(&body);
  trace_nodes(body);
  std::vector<Value> outputs;
  for (const Port& port : body.outputs) outputs.push_back(find(port.name));
  scopes_.pop_back();
  return outputs;
}

void Tracer::trace_nodes(const Graph& graph) {
  const Node* outer = node_;
  for (const Node& node : graph.nodes) {
    node_ = &node;
    try {
      std::vector<std::optional<Value>> inputs;
      for (const std::string& name : node.inputs)
        inputs.push_back(name.empty() ? std::nullopt : std::optional(find(name)));
      OpContext context(*this, node, scopes_.front()->opset, std::move(inputs));
      std::vector<Value> outputs = (*find_operator(node))(context);
      for (size_t i = 0; i < node.outputs.size(); ++i) {
        if (node.outputs[i].empty()) continue;
        if (i >= outputs.size()) fail("pliant does not support its output {} ('{}')", i, node.outputs[i]);
        outputs[i].producer = &node;
        define(node.outputs[i], std::move(outputs[i]));
      }
    } catch (const Error& error) {
      throw Error(error.kind(), fmt::format("{} ({}): {}", node.name, node.op, error.what()));
    }
  }
  node_ = outer;
}

Value Tracer::find(const std::string& name) {
  if (!trace_.values.contains(name)) {
    const auto scope =
        std::find_if(scopes_.rbegin(), scopes_.rend(), [&](const Graph* g) { return g->weights.contains(name); });
    if (scope == scopes_.rend()) fail("nothing defines '{}': a weight is missing", name);
    define(name, constant((*scope)->weights.at(name), name));
  }
  return {trace_.values.at(name), options_.lower ? buffers_.at(name) : -1, name};
}

void Tracer::define(const std::string& name, Value value) {
  if (value.rank() > kLargestRank) fail("'{}' has {} axes, and the limit is {}", name, value.rank(), kLargestRank);
  if (options_.lower) buffers_[name] = value.buffer;
  trace_.values.insert_or_assign(name, static_cast<TracedValue&&>(value));
}

Value Tracer::add_input(size_t input) {
  const Port& port = scopes_.front()->inputs[input];
  Dims shape;
  for (const DeclaredAxis& axis : *port.shape) shape.emplace_back(axis.size.value_or(0));
  for (size_t id = 0; id < trace_.symbols.size(); ++id) {
    if (trace_.symbols[id].input != input) continue;
    shape[trace_.symbols[id].axis] =
        options_.replacements.empty() ? trace_.plan.dims->symbol(static_cast<int>(id)) : options_.replacements.at(id);
  }
  Value value = temporary(port.type, shape);
  if (options_.lower) {
    trace_.plan.buffer(value.buffer).role = BufferRole::kInput;
    trace_.plan.buffer(value.buffer).name = port.name;
    trace_.plan.inputs.push_back(value.buffer);
  }
  return value;
}

}  // namespace pliant
