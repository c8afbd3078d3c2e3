#include <algorithm>

#include "base/element.h"
#include "graph/builder.h"
#include "interop/export/rewrites.h"
#include "interop/export/size_writer.h"
#include "shape/real.h"

namespace pliant::interop {
namespace {

bool is_constant(const TracedValue& value) {
  return value.elements && std::ranges::all_of(*value.elements, &Dim::is_constant) &&
         std::ranges::all_of(value.shape, &Dim::is_constant);
}

bool holds_sizes(const TracedValue& value) {
  return value.elements && (value.type == DType::kI64 || value.type == DType::kI32);
}

Tensor tensor_of(const TracedValue& value) {
  Tensor tensor(value.type, evaluate(value.shape, {}));
  for (int64_t i = 0; i < tensor.count(); ++i) {
    const int64_t element = (*value.elements)[i].constant();
    is_float(value.type) ? write_real(value.type, tensor.data(), i, real_value(element))
                         : write_integer(value.type, tensor.data(), i, element);
  }
  return tensor;
}

// Copies the nodes that must stay. The value of one that need not is written only once such a node reads it, so the
// steps between are never written, whatever their rank.
class Folder {
 public:
  Folder(const Graph& graph, const KnownShapes& known)
      : source_(graph), known_(known), graph_(graph), fresh_(graph), sizes_(graph_, fresh_) {}

  Graph run() && {
    graph_.nodes.clear();
    for (const Port& input : source_.inputs) offer(input.name, true);
    for (const Node& node : source_.nodes) {
      if (std::ranges::all_of(node.outputs, [&](const std::string& name) { return can_fold(name); })) {
        waiting_.insert(node.outputs.begin(), node.outputs.end());
      } else {
        keep(node);
      }
    }
    for (const Port& output : source_.outputs) supply(output.name);
    return std::move(graph_);
  }

 private:
  bool can_fold(const std::string& name) {
    const TracedValue* value = known_.find(name);
    if (value == nullptr || is_constant(*value)) return value != nullptr;
    return holds_sizes(*value) && value->shape.size() <= 1 &&
           std::ranges::all_of(*value->elements, [&](Dim size) { return sizes_.can_write(size); });
  }

  void keep(Node node) {
    for (const std::string& name : values_read(node)) supply(name);
    const TracedValue* before = node.op == "Cast" ? known_.find(node.inputs[0]) : nullptr;
    const TracedValue* after = node.op == "Cast" ? known_.find(node.outputs[0]) : nullptr;
    if (before != nullptr && after != nullptr && before->type == after->type) {
      node.op = "Identity";
      node.attributes.clear();
    }
    for (const std::string& name : graph_.nodes.emplace_back(std::move(node)).outputs) offer(name, false);
  }

  void offer(const std::string& name, bool is_input) {
    const TracedValue* value = known_.find(name);
    if (value == nullptr) return;
    sizes_.offer_shape(name, *value);
    if (holds_sizes(*value) && (is_input || value->shape.size() <= 1)) sizes_.offer_elements(name, *value);
  }

  void supply(const std::string& name) {
    if (waiting_.erase(name) == 0) return;
    const TracedValue& value = *known_.find(name);
    if (!is_constant(value)) return sizes_.write(name, value);
    // Some runtimes refuse a weight as an output.
    const bool is_output = std::ranges::count(source_.outputs, name, &Port::name) > 0;
    const std::string weight = is_output ? fresh_(name) : name;
    graph_.weights.emplace(weight, tensor_of(value));
    if (is_output) graph_.nodes.push_back({fresh_(name), "Identity", "", {weight}, {name}});
  }

  const Graph& source_;
  const KnownShapes& known_;
  Graph graph_;
  FreshNames fresh_;
  SizeWriter sizes_;
  std::unordered_set<std::string> waiting_;
};

}  // namespace

Graph fold_sizes(const Graph& graph, const KnownShapes& known) { return Folder(graph, known).run(); }

}  // namespace pliant::interop
