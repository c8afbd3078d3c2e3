#include "engine/sample_model.h"

#include <fmt/ranges.h>

#include <limits>

#include "graph/builder.h"

namespace pliant::testing {
namespace {

using Ints = std::vector<int64_t>;

std::shared_ptr<const Graph> scaling_branch(const std::string& name, const std::string& outer, float factor) {
  GraphBuilder branch(name);
  branch.set_scope("/" + name);
  branch.output(name + "_result", branch.op("Mul", {outer, branch.scalar(factor)}));
  return std::make_shared<const Graph>(std::move(branch).finish(true));
}

/// LeakyRelu(x w + b + 0.5), times 2 for a batch of one and times -1 for any other.
Graph main_graph() {
  GraphBuilder graph("main");
  const std::string x = graph.input("x", DType::kF32, {"batch", 96});
  const std::string product = graph.op("MatMul", {x, graph.weight("w", eighths({96, 4}, 1))});
  const std::string half =
      graph.op("ConstantOfShape", {graph.integers({4})}, {{"value", Tensor::of<float>({1}, {0.5})}});
  const std::string bias = graph.op("Add", {graph.weight("b", eighths({4}, 2)), half});
  const std::string active = graph.op("LeakyRelu", {graph.op("Add", {product, bias})}, {{"alpha", 0.25F}});
  const std::string batch = graph.op("Shape", {x}, {{"end", int64_t{1}}});
  const std::string single = graph.op("Equal", {batch, graph.integers({1})});
  const Attributes branches{{"then_branch", scaling_branch("then", active, 2)},
                            {"else_branch", scaling_branch("else", active, -1)}};
  graph.output("y", graph.op("If", {single}, branches));
  return std::move(graph).finish();
}

Graph product_graph() {
  GraphBuilder graph("product", 13);
  const std::string x = graph.input("x", DType::kF32, {"batch", 96});
  graph.output("y", graph.op("MatMul", {x, graph.weight("same_w", eighths({96, 4}, 1))}));
  return std::move(graph).finish();
}

Graph kinds_graph() {
  GraphBuilder graph("kinds", 21);
  graph.input("scalar", DType::kI64, {});
  graph.input("axes", DType::kU8, {0, "", "h\xC3\xB6he", 5});
  graph.weight("empty", Tensor(DType::kF32, {2, 0}));
  for (const DType type : {DType::kBool, DType::kU8, DType::kI8, DType::kU16, DType::kI16, DType::kU32, DType::kI32,
                           DType::kU64, DType::kI64, DType::kF16, DType::kBF16, DType::kF32, DType::kF64}) {
    graph.weight(std::string(name_of(type)), Tensor::of<float>({3}, {0, 1, 100}).converted(type));
  }
  const Attributes attributes{{"int", std::numeric_limits<int64_t>::min()},
                              {"zero", int64_t{0}},
                              {"minus_zero", -0.0F},
                              {"string", std::string("a\0\xFF", 3)},
                              {"ints", Ints{7}},
                              {"no_ints", Ints{}},
                              {"floats", std::vector<float>{0.1F, std::numeric_limits<float>::infinity()}},
                              {"strings", std::vector<std::string>{"", "b"}}};
  graph.add_node({"custom", "Custom", "org.example", {"scalar", "", "axes"}, {"", "out"}, attributes});
  graph.add_output({"out", DType::kBF16, std::nullopt});
  return std::move(graph).finish();
}

std::string text_of(const Graph& graph);
std::string text_of(const std::shared_ptr<const Graph>& graph) { return text_of(*graph); }

std::string text_of(const Tensor& tensor) {
  const std::span bytes(static_cast<const uint8_t*>(tensor.data()), tensor.bytes());
  return fmt::format("{} {} {:02x}", name_of(tensor.type()), to_string(tensor.shape()), fmt::join(bytes, ""));
}

std::string text_of(const Port& port) {
  std::string text = fmt::format("{} {} {}", port.name, name_of(port.type), port.shape ? "axes" : "any rank");
  for (const DeclaredAxis& axis : port.shape.value_or(std::vector<DeclaredAxis>())) {
    text += fmt::format(" {}'{}'", axis.size ? std::to_string(*axis.size) : "free", axis.name);
  }
  return text;
}

template <typename T>
std::string text_of(const T& value) {
  return fmt::format("{}", value);
}

std::string text_of(const Graph& graph) {
  std::string text = fmt::format("graph {}, opset {}\n", graph.name, graph.opset);
  for (const Port& port : graph.inputs) text += "input " + text_of(port) + "\n";
  for (const Port& port : graph.outputs) text += "output " + text_of(port) + "\n";
  for (const auto& [name, weight] : Tensors(graph.weights.begin(), graph.weights.end())) {
    text += fmt::format("weight {} {}\n", name, text_of(weight));
  }
  for (const Node& node : graph.nodes) {
    text += fmt::format("node {} {}::{} {} {}\n", node.name, node.domain, node.op, node.inputs, node.outputs);
    for (const auto& [name, value] : node.attributes) {
      const std::string shown = std::visit([](const auto& held) { return text_of(held); }, value);
      text += fmt::format("  {} of kind {}: {}\n", name, value.index(), shown);
    }
  }
  return text + "end\n";
}

}  // namespace

Tensor eighths(const Shape& shape, uint32_t seed) {
  Tensor tensor(DType::kF32, shape);
  for (float& value : tensor.values<float>()) {
    seed = seed * 1664525U + 1013904223U;
    value = (static_cast<float>((seed >> 16) % 17) - 8) / 8;
  }
  return tensor;
}

ModelData sample_model() {
  return {.source = "the sample",
          .graphs = {main_graph(), product_graph(), kinds_graph()},
          .assets = {{"config.json", R"({"size": 96})"}, {"bytes", std::string("\0\x80", 2)}, {"nothing", ""}}};
}

std::string spelled_out(const ModelData& model) {
  std::string text;
  for (const Graph& graph : model.graphs) text += text_of(graph);
  for (const auto& [name, contents] : model.assets) text += fmt::format("asset {}: {}\n", name, contents);
  return text;
}

}  // namespace pliant::testing
