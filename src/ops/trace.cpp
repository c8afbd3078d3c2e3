#include "ops/trace.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "base/fail.h"
#include "ops/control.h"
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

/// In another opset, an operator may mean something else than it does here.
void refuse_foreign_opset(const Graph& graph) {
  if (graph.opset > kNewestOpset) {
    fail("this model uses ONNX opset {}, and the newest that pliant knows is {}; export it with an older one",
         graph.opset, kNewestOpset);
  }
  static const std::set<std::string_view> kNeverChanged{
      "Abs",     "Conv", "Exp", "Flatten", "Gather", "GlobalAveragePool", "Identity", "LRN",  "LeakyRelu", "MatMul",
      "MaxPool", "Neg",  "Not", "Relu",    "Shape",  "Sigmoid",           "Softmax",  "Sqrt", "Tanh",      "Transpose"};
  const auto changed =
      std::ranges::find_if(graph.nodes, [](const Node& node) { return !kNeverChanged.contains(node.op); });
  if (graph.opset < kOldestOpset && changed != graph.nodes.end()) {
    fail("this model uses {} of ONNX opset {}, and pliant reads opsets {} to {}; onnx.version_converter can update it",
         changed->op, graph.opset, kOldestOpset, kNewestOpset);
  }
}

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
  refuse_foreign_opset(graph);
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

Trace trace(const Graph& graph, const std::shared_ptr<DimPool>& dims, const TraceOptions& options) {
  refuse_unsupported(graph);
  return Tracer(graph, dims, options).run();
}

Tracer::Tracer(const Graph& graph, const std::shared_ptr<DimPool>& dims, const TraceOptions& options)
    : options_(options), hint_(options.hint), has_hint_(!options.hint.empty()), scopes_{&graph} {
  trace_.plan.dims = dims;
  trace_.symbols = symbols_of(graph);
  while (hint_.size() < trace_.symbols.size()) {
    const Symbol& symbol = trace_.symbols[hint_.size()];
    hint_.push_back(symbol.is_value && is_float(graph.inputs[symbol.input].type) ? real_constant(2).constant() : 2);
  }
}

Trace Tracer::run() && {
  const Graph& graph = *scopes_.front();
  for (size_t input = 0; input < graph.inputs.size(); ++input) define_input(input);
  try {
    for (const Node& node : graph.nodes) trace_node(node);
    for (const Port& port : graph.outputs) finish_output(port);
  } catch (const Stop&) {
    trace_.complete = false;
  } catch (const Cut&) {
    trace_.complete = false;
    trace_.needs_stages = true;
  }
  for (auto& [name, value] : values_) record(trace_, name, std::move(value));
  return std::move(trace_);
}

void Tracer::finish_output(const Port& port) {
  const Value value = find(port.name);
  if (value.kind == ValueKind::kUndecided) {  // its declaration is all that there is to go by
    Dims shape;
    for (size_t axis = 0; axis < (port.shape ? port.shape->size() : 1); ++axis) {
      const std::string meaning = port.shape ? fmt::format("axis {}", axis) : "the whole shape";
      shape.push_back(run_time_symbol({.meaning = fmt::format("{} of '{}'", meaning, port.name)}, {0, kLargestAxis}));
    }
    return define(port.name, temporary(port.type, shape));
  }
  expect_tensor_output(port.name, value.kind);
  if (options_.lower) add_output(port.name, value);
}

void Tracer::add_output(const std::string& name, const Value& value) {
  node_ = nullptr;
  const Value output = temporary(value.type, value.shape);
  emit(Map{}, value.shape, [&](const Dims& i) { return Store{output.at(i), value.at(i)}; });
  trace_.plan.buffer(output.buffer).role = BufferRole::kOutput;
  trace_.plan.buffer(output.buffer).name = name;
  trace_.plan.outputs.push_back(output.buffer);
}

void Tracer::trace_node(const Node& node) {
  const Node* outer = std::exchange(node_, &node);
  const bool was_guessing = is_guessing_;
  const auto located = [&](const Error& error) { return fmt::format("{} ({}): {}", node.name, node.op, error.what()); };
  try {
    std::vector<Value> outputs = apply_operator(node);
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (node.outputs[i].empty()) continue;
      if (i >= outputs.size()) fail_unsupported("its output {} ('{}')", i, node.outputs[i]);
      outputs[i].producer = &node;
      outputs[i].is_guessed = is_guessing_;
      define(node.outputs[i], std::move(outputs[i]));
    }
  } catch (const Unsupported& error) {
    throw Unsupported(located(error));
  } catch (const Error& error) {
    // Where sizes chose the ranks or the branch, a node that does not fit them is a fault of those sizes.
    node_ = &node;
    if (error.kind() == ErrorKind::kBadInput && is_special_case()) {
      require(0, Rule::kOther, fmt::format("cannot run: {}", error.what()), {});
    }
    throw Error(error.kind(), located(error));
  }
  node_ = outer;
  is_guessing_ = was_guessing;
}

std::vector<Value> Tracer::apply_operator(const Node& node) {
  const auto undecided = [&] { return std::vector(node.outputs.size(), Value{{}, -1, "", ValueKind::kUndecided}); };
  std::vector<std::optional<Value>> inputs;
  for (const std::string& name : node.inputs) {
    const std::optional<Value>& input = inputs.emplace_back(name.empty() ? std::nullopt : std::optional(find(name)));
    if (!input) continue;
    if (input->kind == ValueKind::kUndecided) return undecided();
    if (input->kind != ValueKind::kTensor && !takes_any_kind(node))
      fail("'{}' is {}, where a tensor is needed", name, name_of(input->kind));
    is_guessing_ = is_guessing_ || input->is_guessed;
  }
  OpContext context(*this, node, scopes_.front()->opset, std::move(inputs));
  try {
    return (*find_operator(node))(context);
  } catch (const Unsupported&) {
    throw;
  } catch (const Error& error) {
    if (!is_guessing_ || error.kind() != ErrorKind::kBadInput) throw;  // else the guess may be what is wrong
  } catch (const Undecided&) {                                         // NOLINT(bugprone-empty-catch): noted below
  }
  leave_to_run();
  trace_.undecided.push_back(&node);
  return undecided();
}

const Tensor* Tracer::find_weight(const std::string& name) const {
  for (auto scope = scopes_.rbegin(); scope != scopes_.rend(); ++scope) {
    if (const auto found = (*scope)->weights.find(name); found != (*scope)->weights.end()) return &found->second;
  }
  return nullptr;
}

Value Tracer::find(const std::string& name) {
  if (const auto found = values_.find(name); found != values_.end()) return found->second;
  // A body's own weight hides what lies outside.
  std::optional<Value> value = scopes_.back()->weights.contains(name) ? std::nullopt : find_outside(name);
  if (!value) {
    const Tensor* weight = find_weight(name);
    if (weight == nullptr) fail("nothing defines '{}': a weight is missing", name);
    value = constant(*weight, name);
  }
  define(name, std::move(*value));
  return values_.at(name);
}

void Tracer::define(const std::string& name, Value value) {
  if (value.rank() > kLargestRank) fail("'{}' has {} axes, and the limit is {}", name, value.rank(), kLargestRank);
  value.name = name;
  read_at_run_.erase(name);
  values_.insert_or_assign(name, std::move(value));
}

void Tracer::define_input(size_t input) {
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
  Value value = add_input(port.name, port.type, shape);
  if (!elements.empty()) value.elements = std::move(elements);
  define(port.name, std::move(value));
}

Value Tracer::add_input(const std::string& name, DType type, const Dims& shape) {
  Value value = temporary(type, shape);
  if (options_.lower) {
    trace_.plan.buffer(value.buffer).role = BufferRole::kInput;
    trace_.plan.buffer(value.buffer).name = name;
    trace_.plan.inputs.push_back(value.buffer);
  }
  return value;
}

}  // namespace pliant
