#include "contract/origin.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"

namespace pliant {
namespace {

const TracedValue* find_value(const Trace& trace, const std::string& name) {
  const auto found = trace.values.find(name);
  return found != trace.values.end() ? &found->second : nullptr;
}

bool has_element(const TracedValue* value, Dim size) {
  return value != nullptr && value->elements && std::ranges::count(*value->elements, size) > 0;
}

bool is_one_of(const Node& node, std::initializer_list<std::string_view> ops) {
  return std::ranges::count(ops, node.op) > 0;
}

// The axis of `value` that has `size`, trying `likely` first.
int axis_with(const TracedValue* value, Dim size, int likely) {
  if (value == nullptr) return -1;
  const Dims& shape = value->shape;
  if (likely >= 0 && likely < std::ssize(shape) && shape[static_cast<size_t>(likely)] == size) return likely;
  const auto found = std::ranges::find(shape, size);
  return found != shape.end() ? static_cast<int>(found - shape.begin()) : -1;
}

bool is_clamped(Dim size) {
  return size.kind() == DimKind::kMin && std::ranges::any_of(size.operands(), &Dim::is_constant);
}

// A size as an axis of a value, or with axis -1, as one of its elements.
struct Place {
  std::string value;
  int axis = -1;
};

std::optional<Place> element_before(const Trace& trace, const Node& node, Dim size) {
  if (node.op == "Shape") {
    const int axis = axis_with(find_value(trace, node.inputs[0]), size, -1);
    return axis >= 0 ? std::optional(Place{node.inputs[0], axis}) : std::nullopt;
  }
  const bool passes_first =
      is_one_of(node, {"Cast", "Expand", "Flatten", "Gather", "Identity", "Reshape", "Slice", "Squeeze", "Unsqueeze"});
  const size_t first = node.op == "Where" ? 1 : 0;
  const size_t end = passes_first ? 1 : is_one_of(node, {"Concat", "Where", "Min", "Max"}) ? node.inputs.size() : 0;
  for (size_t i = end; i-- > first;) {
    if (has_element(find_value(trace, node.inputs[i]), size)) return Place{node.inputs[i]};
  }
  return std::nullopt;
}

std::optional<Place> axis_before(const Trace& trace, const Node& node, const TracedValue& output, int axis) {
  const Dim size = output.shape[static_cast<size_t>(axis)];
  const int from_end = static_cast<int>(output.shape.size()) - axis;
  const std::string sizes = sizes_input_of(node);
  if (has_element(find_value(trace, sizes), size) && (size != 1 || !is_one_of(node, {"Expand", "Tile"}))) {
    return Place{sizes};
  }
  const bool set_by_weights =
      (is_one_of(node, {"Conv", "ConvTranspose", "Gemm"}) && axis == 1) || (node.op == "MatMul" && from_end == 1);
  const bool moves_axes = is_one_of(node, {"Flatten", "Gather", "Reshape", "Squeeze", "Transpose", "Unsqueeze"});
  for (size_t i = set_by_weights ? 1 : 0; i < (moves_axes && node.op != "Gather" ? 1 : node.inputs.size()); ++i) {
    const TracedValue* input = find_value(trace, node.inputs[i]);
    if (input == nullptr || node.inputs[i] == sizes) continue;
    const int aligned = static_cast<int>(input->shape.size()) - from_end;
    const int found = axis_with(input, size, aligned);
    if (found >= 0 && (found == aligned || set_by_weights || moves_axes)) return Place{node.inputs[i], found};
  }
  return std::nullopt;
}

std::string shape_text(const TracedValue& value) {
  Shape shape;
  for (const Dim size : value.shape) shape.push_back(size.constant());
  return to_string(shape);
}

}  // namespace

std::string sizes_input_of(const Node& node) {
  size_t index = 1;
  if (node.op == "ConstantOfShape") {
    index = 0;
  } else if (node.op == "Resize") {
    index = 3;
  } else if (!is_one_of(node, {"Expand", "Reshape", "Split", "Tile"})) {
    return "";
  }
  return index < node.inputs.size() ? node.inputs[index] : "";
}

Origin origin_of(const Graph& graph, const Trace& trace, const Operand& operand) {
  const Dim size = operand.size;
  Place place{operand.value, operand.axis};
  const Node* frozen_by = nullptr;
  while (const TracedValue* value = find_value(trace, place.value)) {
    const Node* node = value->producer;
    const bool is_element = place.axis < 0 && has_element(value, size);
    if (node == nullptr && std::ranges::count(graph.inputs, place.value, &Port::name) > 0) {
      return {Origin::kInput, place.value, place.axis};
    }
    if (node == nullptr || node->op == "Constant") {
      return {place.axis < 0 && value->elements && !is_float(value->type) ? Origin::kConstant : Origin::kWeight,
              place.value, place.axis, frozen_by};
    }
    const bool is_followed = size.is_constant() || size.kind() == DimKind::kSymbol || is_clamped(size);
    std::optional<Place> before;
    if (is_element) {
      before = element_before(trace, *node, size);
    } else if (is_followed && place.axis >= 0 && place.axis < std::ssize(value->shape) &&
               value->shape[static_cast<size_t>(place.axis)] == size) {
      before = axis_before(trace, *node, *value, place.axis);
      if (before && before->axis < 0) frozen_by = node;
    }
    if (!before) return {Origin::kNode, place.value, place.axis, node};
    place = *before;
  }
  return {};
}

std::optional<FrozenSize> frozen_size(const Graph& graph, const Trace& trace, const Condition& condition,
                                      const SymbolSet& symbols) {
  if (condition.node == nullptr) return std::nullopt;
  const std::string name = sizes_input_of(*condition.node);
  const TracedValue* sizes = find_value(trace, name);
  const TracedValue* data = sizes != nullptr ? find_value(trace, condition.node->inputs[0]) : nullptr;
  if (data == nullptr || !sizes->elements || sizes->elements->empty()) return std::nullopt;
  Dims target = *sizes->elements;
  if (needs_a_run(trace, target)) return std::nullopt;
  SymbolFinder symbols_in;
  for (size_t i = 0; i < target.size(); ++i) {
    const SymbolSet& followed = symbols_in(target[i] == 0 && i < data->shape.size() ? data->shape[i] : target[i]);
    if (std::ranges::any_of(symbols, [&](int id) { return contains(followed, id); })) return std::nullopt;
  }
  // A frozen batch comes first. A frozen side is most likely the largest number that the data does not already have.
  const bool is_leading = !data->shape.empty() && includes(symbols_in(data->shape[0]), symbols) && target[0] != -1;
  std::erase_if(target, [](Dim size) { return !size.is_constant() || size.constant() < 1; });
  const auto suspicion = [&](Dim size) {
    return std::pair(std::ranges::count(data->shape, size) == 0, size.constant());
  };
  const auto frozen = is_leading ? target.begin() : std::ranges::max_element(target, {}, suspicion);
  if (frozen == target.end()) return std::nullopt;
  Origin origin = origin_of(graph, trace, {*frozen, name});
  if (origin.kind != Origin::kConstant) return std::nullopt;
  origin.node = condition.node;
  return FrozenSize{frozen->constant(), origin};
}

std::string node_text(const Node& node) {
  return node.name.find(node.op) != std::string::npos ? node.name : fmt::format("{} ({})", node.name, node.op);
}

std::string origin_text(const Trace& trace, const Origin& origin) {
  const std::string axis = origin.axis >= 0 ? fmt::format("axis {} of ", origin.axis) : "";
  switch (origin.kind) {
    case Origin::kUnknown: return "";
    case Origin::kInput: return fmt::format("{}'{}'", axis, origin.value);
    case Origin::kWeight:
      return fmt::format("{}the weight '{}' ({})", axis, origin.value, shape_text(trace.values.at(origin.value)));
    case Origin::kConstant:
      if (origin.node == nullptr) return fmt::format("the constant '{}'", origin.value);
      return fmt::format("the constant '{}' of {}, frozen at export", origin.value, node_text(*origin.node));
    case Origin::kNode: break;
  }
  // A slice of a table is only as long as the table.
  const TracedValue* table = origin.node->op == "Slice" ? find_value(trace, origin.node->inputs[0]) : nullptr;
  if (table != nullptr && origin.axis >= 0 && std::ranges::all_of(table->shape, &Dim::is_constant) &&
      (table->producer == nullptr || table->producer->op == "Constant")) {
    return fmt::format("{}, which cuts '{}' ({})", node_text(*origin.node), origin.node->inputs[0], shape_text(*table));
  }
  return node_text(*origin.node);
}

}  // namespace pliant
