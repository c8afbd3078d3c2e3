#include "graph/builder.h"

#include <queue>

#include "base/fail.h"

namespace pliant {
namespace {

constexpr size_t kNoNode = ~size_t{0};

/// The node that makes each value, or kNoNode for an input or a weight.
std::unordered_map<std::string, size_t> producers_of(const Graph& graph) {
  std::unordered_map<std::string, size_t> producers;
  for (const auto& [name, weight] : graph.weights) producers.emplace(name, kNoNode);
  for (const Port& input : graph.inputs) {
    if (!producers.emplace(input.name, kNoNode).second) fail("the input '{}' is defined twice", input.name);
  }
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    for (const std::string& output : graph.nodes[i].outputs) {
      if (!output.empty() && !producers.emplace(output, i).second) {
        fail("{} writes '{}', which is already defined", graph.nodes[i].name, output);
      }
    }
  }
  return producers;
}

/// Keeps the given order wherever it is already valid.
void sort_nodes(Graph& graph, bool nested) {
  const auto producers = producers_of(graph);
  std::vector<std::vector<size_t>> readers(graph.nodes.size());
  std::vector<size_t> waiting(graph.nodes.size());
  std::priority_queue<size_t, std::vector<size_t>, std::greater<>> ready;
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    for (const std::string& value : values_read(graph.nodes[i])) {
      const auto found = producers.find(value);
      if (found == producers.end() && !nested) {
        fail("{} ({}) reads '{}', which is not an input, a weight or another node's output: a weight is missing",
             graph.nodes[i].name, graph.nodes[i].op, value);
      }
      if (found == producers.end() || found->second == kNoNode) continue;
      readers[found->second].push_back(i);
      ++waiting[i];
    }
    if (waiting[i] == 0) ready.push(i);
  }
  for (const Port& output : graph.outputs) {
    if (!nested && !producers.contains(output.name)) fail("no node makes the output '{}'", output.name);
  }
  std::vector<Node> sorted;
  sorted.reserve(graph.nodes.size());
  while (!ready.empty()) {
    const size_t next = ready.top();
    ready.pop();
    sorted.push_back(std::move(graph.nodes[next]));
    for (const size_t reader : readers[next]) {
      if (--waiting[reader] == 0) ready.push(reader);
    }
  }
  for (size_t i = 0; i < waiting.size(); ++i) {
    if (waiting[i] > 0) fail("the graph has a cycle that {} depends on", graph.nodes[i].name);
  }
  graph.nodes = std::move(sorted);
}

}  // namespace

std::vector<std::string> values_read(const Node& node) {
  std::vector<std::string> values;
  for (const std::string& input : node.inputs) {
    if (!input.empty()) values.push_back(input);
  }
  for (const auto& [name, attribute] : node.attributes) {
    const auto* body = std::get_if<std::shared_ptr<const Graph>>(&attribute);
    if (body == nullptr) continue;
    const auto local = producers_of(**body);
    for (const Node& inner : (*body)->nodes) {
      for (std::string& value : values_read(inner)) {
        if (!local.contains(value)) values.push_back(std::move(value));
      }
    }
    for (const Port& output : (*body)->outputs) {
      if (!local.contains(output.name)) values.push_back(output.name);
    }
  }
  return values;
}

GraphBuilder::GraphBuilder(std::string name, int opset) {
  graph_.name = std::move(name);
  graph_.opset = opset;
}

std::string GraphBuilder::input(const std::string& name, DType type,
                                const std::vector<std::variant<int64_t, std::string>>& axes) {
  std::vector<DeclaredAxis> shape;
  for (const auto& axis : axes) {
    const auto* size = std::get_if<int64_t>(&axis);
    shape.push_back(size != nullptr ? DeclaredAxis{*size, ""}
                                    : DeclaredAxis{std::nullopt, std::get<std::string>(axis)});
  }
  add_input({name, type, std::move(shape)});
  return name;
}

void GraphBuilder::add_input(Port port) { graph_.inputs.push_back(std::move(port)); }

std::string GraphBuilder::weight(const std::string& name, Tensor value) {
  graph_.weights.insert_or_assign(name, std::move(value));
  return name;
}

std::string GraphBuilder::constant(Tensor value) { return weight(unique_name("Constant"), std::move(value)); }

std::string GraphBuilder::scalar(float value) { return constant(Tensor::of<float>({}, {value})); }

std::string GraphBuilder::integer(int64_t value) { return constant(Tensor::of<int64_t>({}, {value})); }

std::string GraphBuilder::integers(const std::vector<int64_t>& values) {
  return constant(Tensor::of<int64_t>({static_cast<int64_t>(values.size())}, values));
}

std::string GraphBuilder::op(const std::string& op, std::vector<std::string> inputs, Attributes attributes) {
  return op_with_outputs(op, 1, std::move(inputs), std::move(attributes)).front();
}

std::vector<std::string> GraphBuilder::op_with_outputs(const std::string& op, size_t count,
                                                       std::vector<std::string> inputs, Attributes attributes) {
  const std::string name = unique_name(op);
  std::vector<std::string> outputs;
  outputs.reserve(count);
  for (size_t i = 0; i < count; ++i) outputs.push_back(fmt::format("{}_output_{}", name, i));
  add_node({name, op, "", std::move(inputs), outputs, std::move(attributes)});
  return outputs;
}

void GraphBuilder::add_node(Node node) {
  if (node.name.empty()) {
    node.name = fmt::format("{}->{}", node.op, node.outputs.empty() ? "nothing" : node.outputs.front());
  }
  graph_.nodes.push_back(std::move(node));
}

void GraphBuilder::output(const std::string& name, const std::string& value, DType type) {
  if (name != value) add_node({unique_name("Identity"), "Identity", "", {value}, {name}, {}});
  add_output({name, type, std::nullopt});
}

void GraphBuilder::add_output(Port port) { graph_.outputs.push_back(std::move(port)); }

Graph GraphBuilder::finish(bool nested) && {
  // Old exporters list every weight as an input too.
  std::erase_if(graph_.inputs, [&](const Port& input) { return graph_.weights.contains(input.name); });
  sort_nodes(graph_, nested);
  return std::move(graph_);
}

std::string GraphBuilder::unique_name(const std::string& stem) {
  const std::string name = scope_ + "/" + stem;
  const int count = name_counts_[name]++;
  return count == 0 ? name : fmt::format("{}_{}", name, count);
}

}  // namespace pliant
