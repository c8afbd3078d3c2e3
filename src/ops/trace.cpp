#include "ops/trace.h"

#include <algorithm>
#include <map>

#include "base/fail.h"
#include "ops/op_context.h"
#include "ops/registry.h"
#include "ops/tracer.h"
#include "shape/real.h"

namespace pliant {
namespace {

struct Uses {
  size_t count = 0;
  std::string first_node;
};

void collect_unsupported(const Graph& graph, bool to_run, std::map<std::string, Uses>& unsupported) {
  for (const Node& node : graph.nodes) {
    const bool is_known = find_operator(node) != nullptr;
    if (!is_known || (to_run && has_shape_rule_only(node))) {
      const std::string name = node.domain.empty() ? node.op : node.domain + "::" + node.op;
      Uses& uses = unsupported[is_known ? name + " (it can be checked, but not run)" : name];
      if (uses.count++ == 0) uses.first_node = node.name;
    }
    for (const auto& [name, attribute] : node.attributes) {
      if (const auto* body = std::get_if<std::shared_ptr<const Graph>>(&attribute))
        collect_unsupported(**body, to_run, unsupported);
    }
  }
}

void refuse_unsupported(const Graph& graph, bool to_run) {
  if (graph.opset < kOldestOpset) {
    fail("this model uses ONNX opset {}, and pliant reads opset {} and later; onnx.version_converter can update it",
         graph.opset, kOldestOpset);
  }
  std::map<std::string, Uses> unsupported;
  collect_unsupported(graph, to_run, unsupported);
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

Trace trace(const Graph& graph, const std::shared_ptr<DimPool>& dims, const TraceOptions& options) {
  refuse_unsupported(graph, options.lower);
  return Tracer(graph, dims, options).run();
}

Tracer::Tracer(const Graph& graph, const std::shared_ptr<DimPool>& dims, const TraceOptions& options)
    : options_(options), hint_(options.hint), scopes_{&graph} {
  trace_.plan.dims = dims;
  trace_.symbols = symbols_of(graph);
  while (hint_.size() < trace_.symbols.size()) {
    const Symbol& symbol = trace_.symbols[hint_.size()];
    hint_.push_back(symbol.is_value && is_float(graph.inputs[symbol.input].type) ? real_constant(2).constant() : 2);
  }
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

std::optional<std::vector<Value>> Tracer::trace_possible_body(const Graph& body) {
  refuse_lowering();
  // What the body's conditions establish does not hold after it.
  const auto before = std::tuple(in_possible_body_, required_, positive_, scopes_, node_);
  in_possible_body_ = true;
  std::optional<std::vector<Value>> outputs;
  try {
    outputs = trace_body(body);
  } catch (const Stop&) {
    if (trace_.run_time_conditions.empty() || trace_.run_time_conditions.back().holds != 0) throw;
  }
  std::tie(in_possible_body_, required_, positive_, scopes_, node_) = before;
  return outputs;
}

void Tracer::trace_nodes(const Graph& graph) {
  const Node* outer = node_;
  for (const Node& node : graph.nodes) {
    node_ = &node;
    const auto located = [&](const Error& error) {
      return fmt::format("{} ({}): {}", node.name, node.op, error.what());
    };
    try {
      trace_node(node);
    } catch (const Unsupported& error) {
      throw Unsupported(located(error));
    } catch (const Error& error) {
      // Where sizes chose the ranks or the branch, a node that does not fit them is a fault of those sizes.
      if (error.kind() == ErrorKind::kBadInput && is_special_case()) {
        require(0, Rule::kOther, fmt::format("cannot run: {}", error.what()), {});
      }
      throw Error(error.kind(), located(error));
    }
  }
  node_ = outer;
}

void Tracer::trace_node(const Node& node) {
  std::vector<std::optional<Value>> inputs;
  for (const std::string& name : node.inputs) inputs.push_back(name.empty() ? std::nullopt : std::optional(find(name)));
  OpContext context(*this, node, scopes_.front()->opset, std::move(inputs));
  std::vector<Value> outputs = (*find_operator(node))(context);
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (node.outputs[i].empty()) continue;
    if (i >= outputs.size()) fail_unsupported("its output {} ('{}')", i, node.outputs[i]);
    outputs[i].producer = &node;
    define(node.outputs[i], std::move(outputs[i]));
  }
}

const Tensor* Tracer::find_weight(const std::string& name) const {
  for (auto scope = scopes_.rbegin(); scope != scopes_.rend(); ++scope) {
    if (const auto found = (*scope)->weights.find(name); found != (*scope)->weights.end()) return &found->second;
  }
  return nullptr;
}

Value Tracer::find(const std::string& name) {
  if (!trace_.values.contains(name)) {
    const Tensor* weight = find_weight(name);
    if (weight == nullptr) fail("nothing defines '{}': a weight is missing", name);
    define(name, constant(*weight, name));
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
  Dims elements;
  for (size_t id = 0; id < trace_.symbols.size(); ++id) {
    const Symbol& symbol = trace_.symbols[id];
    if (symbol.input != input) continue;
    (symbol.is_value ? elements.emplace_back() : shape[symbol.axis]) =
        options_.replacements.empty() ? dim_of(*scopes_.front(), symbol, static_cast<int>(id), *trace_.plan.dims)
                                      : options_.replacements.at(id);
  }
  Value value = temporary(port.type, shape);
  if (!elements.empty()) value.elements = std::move(elements);
  if (options_.lower) {
    trace_.plan.buffer(value.buffer).role = BufferRole::kInput;
    trace_.plan.buffer(value.buffer).name = port.name;
    trace_.plan.inputs.push_back(value.buffer);
  }
  return value;
}

}  // namespace pliant
