#include <algorithm>
#include <map>
#include <string_view>
#include <unordered_set>

#include "base/fail.h"
#include "ops/trace.h"
#include "ops/value.h"
#include "shape/parts.h"

namespace pliant {
namespace {

/// The inputs of a node whose elements its shape rule reads.
std::span<const size_t> size_inputs(const Node& node) {
  static const std::map<std::string_view, std::vector<size_t>> kByOperator{
      {"AffineGrid", {1}},      {"CenterCropPad", {1}}, {"Col2Im", {1, 2}}, {"Dropout", {1, 2}}, {"MaxUnpool", {2}},
      {"ConstantOfShape", {0}}, {"CumSum", {1}},        {"Expand", {1}},    {"If", {0}},         {"OneHot", {1}},
      {"Pad", {1, 3}},          {"Range", {0, 1, 2}},   {"Reduce", {1}},    {"Reshape", {1}},    {"Resize", {2, 3}},
      {"Slice", {1, 2, 3, 4}},  {"Split", {1}},         {"Squeeze", {1}},   {"Tile", {1}},       {"TopK", {1}},
      {"Unsqueeze", {1}},       {"Upsample", {1}},      {"CumProd", {1}}};
  std::string_view op = node.op;
  if (op.starts_with("Reduce")) op = "Reduce";
  if (op == "Resize" && node.inputs.size() == 2) op = "Upsample";  // opset 10
  const auto found = kByOperator.find(op);
  return found != kByOperator.end() ? found->second : std::span<const size_t>();
}

std::optional<int64_t> small_count(const Port& input) {
  int64_t count = 1;
  for (const DeclaredAxis& axis : *input.shape) {
    if (!axis.size || *axis.size > kMostTrackedElements) return std::nullopt;
    count *= *axis.size;
    if (count > kMostTrackedElements) return std::nullopt;
  }
  return count;
}

// Finds the small inputs whose values reach a shape rule without mixing with those of a large one.
class ValueInputFinder {
 public:
  explicit ValueInputFinder(const Graph& graph) {
    for (const Port& input : graph.inputs) (small_count(input) ? small_ : data_).insert(input.name);
    if (small_.empty()) return;
    mark_data(graph);
    mark_wanted(graph);
  }

  bool sets_shape(const Port& input) const { return small_.contains(input.name) && wanted_.contains(input.name); }

 private:
  static bool reads_elements(const Node& node, size_t input) {
    return node.op != "Shape" && node.op != "Size" && (node.op != "CastLike" || input == 0);
  }

  static std::vector<const Graph*> bodies_of(const Node& node) {
    std::vector<const Graph*> bodies;
    for (const auto& [name, attribute] : node.attributes) {
      if (const auto* body = std::get_if<std::shared_ptr<const Graph>>(&attribute)) bodies.push_back(body->get());
    }
    return bodies;
  }

  void mark_data(const Graph& graph) {
    for (const Node& node : graph.nodes) {
      bool is_data =
          node.op == "NonZero" || node.op == "NonMaxSuppression" || node.op == "Compress" || node.op == "Unique";
      for (size_t i = 0; i < node.inputs.size(); ++i) {
        is_data = is_data || (reads_elements(node, i) && data_.contains(node.inputs[i]));
      }
      for (const Graph* body : bodies_of(node)) {
        mark_data(*body);
        for (const Port& output : body->outputs) is_data = is_data || data_.contains(output.name);
      }
      if (is_data) data_.insert(node.outputs.begin(), node.outputs.end());
    }
  }

  void want(std::string_view value) {
    if (!value.empty() && !data_.contains(value)) wanted_.insert(value);
  }

  void mark_wanted(const Graph& graph) {
    for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
      const bool is_wanted =
          std::ranges::any_of(node->outputs, [&](const auto& name) { return wanted_.contains(name); });
      for (size_t i = 0; i < node->inputs.size(); ++i) {
        if ((is_wanted && reads_elements(*node, i)) || std::ranges::count(size_inputs(*node), i) > 0) {
          want(node->inputs[i]);
        }
      }
      for (const Graph* body : bodies_of(*node)) {
        for (size_t i = 0; i < std::min(body->outputs.size(), node->outputs.size()); ++i) {
          if (wanted_.contains(node->outputs[i])) want(body->outputs[i].name);
        }
        mark_wanted(*body);
      }
    }
  }

  std::unordered_set<std::string_view> small_;
  /// Values that depend on the contents of a large input.
  std::unordered_set<std::string_view> data_;
  std::unordered_set<std::string_view> wanted_;
};

}  // namespace

std::vector<Symbol> symbols_of(const Graph& graph) {
  std::vector<Symbol> symbols;
  for (size_t input = 0; input < graph.inputs.size(); ++input) {
    const Port& port = graph.inputs[input];
    if (!port.shape) {
      fail("the input '{}' does not say how many axes it has; export the model with its shape", port.name);
    }
    for (size_t axis = 0; axis < port.shape->size(); ++axis) {
      if (!(*port.shape)[axis].size) symbols.push_back({input, axis});
    }
  }
  const ValueInputFinder finder(graph);
  for (size_t input = 0; input < graph.inputs.size(); ++input) {
    const int64_t count = finder.sets_shape(graph.inputs[input]) ? *small_count(graph.inputs[input]) : 0;
    for (int64_t element = 0; element < count; ++element)
      symbols.push_back({input, static_cast<size_t>(element), true});
  }
  return symbols;
}

Dim dim_of(const Graph& graph, const Symbol& symbol, int id, DimPool& dims) {
  if (!symbol.is_value) return dims.symbol(id);
  return dims.symbol(id, graph.inputs[symbol.input].type == DType::kBool ? Interval{0, 1} : Interval{});
}

bool needs_a_run(const Trace& trace, std::span<const Dim> dims) {
  return !trace.run_time_sizes.empty() && std::ranges::any_of(parts_of(dims), [&](Dim part) {
    return part.kind() == DimKind::kSymbol && part.id() >= std::ssize(trace.symbols);
  });
}

}  // namespace pliant
