#include <algorithm>
#include <numeric>

#include "base/onnx_type.h"
#include "interop/attributes.h"
#include "interop/export/editing.h"
#include "interop/export/rewrites.h"

namespace pliant::interop {
namespace {

constexpr int kOpsetWithAxesAsInput = 18;

void spell_out(const Node& norm, const TracedValue& input, FreshNames& fresh, Graph& graph) {
  const auto op = [&](const std::string& kind, std::vector<std::string> inputs, Attributes attributes = {}) {
    const std::string name = fresh(norm.name + "/" + kind);
    graph.nodes.push_back({name, kind, "", std::move(inputs), {fresh(name + "_output")}, std::move(attributes)});
    return graph.nodes.back().outputs[0];
  };
  const auto constant = [&](Tensor value) {
    return graph.weights.emplace(fresh(norm.name + "/constant"), std::move(value)).first->first;
  };

  const int64_t first = attribute_or<int64_t>(norm, "axis", -1);
  std::vector<int64_t> axes(static_cast<size_t>(first < 0 ? -first : std::ssize(input.shape) - first));
  std::iota(axes.begin(), axes.end(), -std::ssize(axes));
  const auto mean = [&](const std::string& x) {
    if (graph.opset < kOpsetWithAxesAsInput) return op("ReduceMean", {x}, {{"axes", axes}});
    return op("ReduceMean", {x, constant(Tensor::of({std::ssize(axes)}, axes))});
  };
  // The squares would overflow in 16 bits.
  const DType type = input.type == DType::kF64 ? DType::kF64 : DType::kF32;
  const auto cast = [&](const std::string& x, DType to) {
    return type == input.type ? x : op("Cast", {x}, {{"to", onnx_type_code(to)}});
  };

  const std::string x = cast(norm.inputs[0], type);
  const std::string centred = op("Sub", {x, mean(x)});
  const std::string variance = mean(op("Mul", {centred, centred}));
  const std::string epsilon = constant(Tensor::of<float>({}, {attribute_or(norm, "epsilon", 1e-5F)}).converted(type));
  const std::string normalised = cast(op("Div", {centred, op("Sqrt", {op("Add", {variance, epsilon})})}), input.type);
  const std::string scaled = op("Mul", {normalised, norm.inputs[1]});
  if (norm.inputs.size() > 2 && !norm.inputs[2].empty()) op("Add", {scaled, norm.inputs[2]});
  graph.nodes.back().outputs[0] = norm.outputs[0];
}

}  // namespace

Graph spell_out_layer_norms(const Graph& graph, const KnownShapes& known) {
  Graph result = graph;
  result.nodes.clear();
  FreshNames fresh(graph);
  for (const Node& node : graph.nodes) {
    const bool is_plain_norm =
        node.op == "LayerNormalization" && std::ranges::all_of(std::span(node.outputs).subspan(1), &std::string::empty);
    const TracedValue* input = is_plain_norm ? known.find(node.inputs[0]) : nullptr;
    input != nullptr ? spell_out(node, *input, fresh, result) : result.nodes.push_back(node);
  }
  return result;
}

}  // namespace pliant::interop
