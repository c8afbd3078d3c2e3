#include "interop/export/export.h"

#include <algorithm>
#include <set>

#include "base/fail.h"
#include "base/text.h"
#include "contract/graph_contract.h"
#include "graph/subgraphs.h"
#include "interop/export/editing.h"
#include "interop/export/rewrites.h"
#include "interop/profile/range_fitter.h"
#include "interop/tensorrt_target.h"

namespace pliant::interop {
namespace {

using Pinned = std::map<int, int64_t>;

/// The symbols that the pins fix. Throws for a pin that goes against the inputs' declarations.
Pinned pinned_symbols(const Contract& contract, const RangeFitter& fitter, const Pins& pins) {
  const Signature& signature = fitter.signature();
  const Point usual = fitter.rules().example.value_or(signature.usual_point());
  Shapes shapes = pins.shapes;
  Values values = pins.values;
  shapes.merge(signature.shapes_at(usual));
  values.merge(signature.values_at(usual));
  std::vector<Problem> problems;
  const Point point = signature.read(shapes, values, problems);
  if (!problems.empty()) throw ShapeError(contract.check(shapes, values));

  Pinned pinned;
  std::vector<std::string> names;
  for (int id = 0; id < signature.count(); ++id) {
    const std::string& input = signature.input_of(id).name;
    if (signature.symbol(id).is_value ? pins.values.contains(input) : pins.shapes.contains(input))
      pinned[id] = point[id];
    if (!signature.symbol(id).is_value) names.push_back(signature.name(id));
  }
  for (const auto& [name, size] : pins.sizes) {
    bool is_known = false;
    for (int id = 0; id < signature.count(); ++id) {
      if (signature.symbol(id).is_value || (name != signature.name(id) && name != signature.local_name(id))) continue;
      if (pinned.try_emplace(id, size).first->second != size)
        fail("{} is given as both {} and {}", name, pinned[id], size);
      is_known = true;
    }
    if (!is_known)
      fail("the model has no free axis '{}'; it has {}{}", name, names.empty() ? "none" : quoted_list(names),
           suggestion(name, names));
  }
  for (const auto& [name, given] : pins.values) {
    if (std::ranges::count(signature.value_inputs(), name) == 0)
      fail("the values of '{}' set no shape, so they cannot be pinned", name);
  }
  return pinned;
}

Graph with_pins(const Signature& signature, const Pinned& pinned, const Values& values) {
  Graph graph = signature.graph();
  for (const auto& [id, size] : pinned) {
    const Symbol& symbol = signature.symbol(id);
    if (!symbol.is_value) (*graph.inputs[symbol.input].shape)[symbol.axis] = {size, ""};
  }
  for (size_t input = 0; input < graph.inputs.size(); ++input) {
    const Port& port = graph.inputs[input];
    if (!values.contains(port.name)) continue;
    graph.weights[port.name] =
        Tensor::of(signature.shape_at(input, signature.usual_point()), values.at(port.name)).converted(port.type);
  }
  std::erase_if(graph.inputs, [&](const Port& input) { return values.contains(input.name); });
  return graph;
}

/// Throws the contract's own refusal unless some valid shapes have the pinned sizes.
void expect_valid(const Contract& contract, const RangeFitter& fitter, const Pinned& pinned, const Graph& graph) {
  const Signature& signature = fitter.signature();
  Point point = fitter.rules().example.value_or(signature.usual_point());
  for (const auto& [id, size] : pinned) point[id] = size;
  if (contract.details().variants().judge(point).ok()) return;
  if (std::ssize(pinned) < signature.count()) {
    try {
      if (KnownShapes(graph).rules().example) return;
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kBadInput) throw;
    }
  }
  throw ShapeError(contract.check(signature.shapes_at(point), signature.values_at(point)));
}

/// Runtimes take axes of one name to be equal, so a name that lies must go. An axis that has none gets one, so that
/// annotations can speak of it.
void name_axes(Graph& graph, const RangeFitter& fitter, std::vector<std::string>& notes) {
  const Signature& signature = fitter.signature();
  const auto own_name = [](const Port& input, size_t axis) { return fmt::format("{}_axis{}", input.name, axis); };
  for (const SymbolSet& axes : fitter.misnamed()) {
    const std::string shared = (*signature.input_of(axes[0]).shape)[signature.symbol(axes[0]).axis].name;
    for (const int id : std::span(axes).subspan(1)) {
      const auto input = std::ranges::find(graph.inputs, signature.input_of(id).name, &Port::name);
      const size_t axis = signature.symbol(id).axis;
      DeclaredAxis& declared = (*input->shape)[axis];
      if (declared.size) continue;
      declared.name = own_name(*input, axis);
      notes.push_back(fmt::format("axis {} of '{}' is now '{}': it was one of several named '{}' that must differ",
                                  axis, input->name, declared.name, shared));
    }
  }
  for (Port& input : graph.inputs) {
    for (size_t axis = 0; axis < input.shape->size(); ++axis) {
      DeclaredAxis& declared = (*input.shape)[axis];
      if (!declared.size && declared.name.empty()) declared.name = own_name(input, axis);
    }
  }
}

void make_node_names_unique(Graph& graph) {
  FreshNames fresh(graph);
  std::unordered_set<std::string> seen;
  for (Node& node : graph.nodes) {
    if (!seen.insert(node.name).second) node.name = fresh(node.name);
  }
}

// Declares values with their traced shapes. Sizes that are the same formula share a name, and no others do.
class Annotator {
 public:
  explicit Annotator(const KnownShapes& known) : known_(known) {
    for (const Port& input : known.variants().signature().graph().inputs) {
      for (size_t axis = 0; axis < input.shape->size(); ++axis) {
        const std::string& name = *taken_.insert((*input.shape)[axis].name).first;
        names_.emplace(known.find(input.name)->shape[axis], name);
      }
    }
  }

  std::optional<Port> port(const std::string& name) {
    const TracedValue* value = known_.find(name);
    if (value == nullptr) return std::nullopt;
    std::vector<DeclaredAxis> axes;
    for (const Dim size : value->shape)
      axes.push_back(size.is_constant() ? DeclaredAxis{size.constant()} : DeclaredAxis{.name = name_of(size)});
    return Port{name, value->type, std::move(axes)};
  }

 private:
  const std::string& name_of(Dim size) {
    std::string& name = names_[size];
    while (name.empty()) {
      const std::string next = fmt::format("size_{}", ++serial_);
      if (!taken_.contains(next)) name = next;
    }
    return name;
  }

  const KnownShapes& known_;
  std::unordered_map<Dim, std::string> names_;
  std::unordered_set<std::string> taken_;
  int serial_ = 0;
};

void annotate(Exported& exported) {
  const KnownShapes known(exported.graph);
  if (!known.rules().example) fail_internal("the exported graph accepts no shapes");
  Annotator annotator(known);
  std::unordered_set<std::string> outputs;
  for (Port& output : exported.graph.outputs) {
    outputs.insert(output.name);
    // Where the trace speaks for some inputs only, the declared rank is all that can be kept.
    if (output.shape) output.shape = std::vector<DeclaredAxis>(output.shape->size());
    output.type = known.rules().variant->trace().values.at(output.name).type;
    output = annotator.port(output.name).value_or(output);
  }
  for (const Node& node : exported.graph.nodes) {
    for (const std::string& name : node.outputs) {
      if (const auto port = outputs.contains(name) ? std::nullopt : annotator.port(name))
        exported.annotations.push_back(*port);
    }
  }
  if (known.open_choice() == nullptr) return;
  exported.notes.push_back(fmt::format(
      "from {} on the graph is not folded, since what that node does depends on the sizes; pin them to settle it",
      node_text(*known.open_choice())));
}

/// A graph keeps only the types of tensors, and a file must declare what a subgraph takes and gives.
void refuse_types_not_kept(const Graph& graph) {
  static const std::set<std::string_view> kMakers{"Optional",       "SequenceConstruct", "SequenceEmpty",
                                                  "SequenceErase",  "SequenceInsert",    "SequenceMap",
                                                  "SplitToSequence"};
  std::unordered_set<std::string> not_tensors;
  const auto is_not_tensor = [&](const std::string& name) { return not_tensors.contains(name); };
  const auto refuse = [](const std::string& name) {
    fail("export cannot write the type of '{}', an empty optional or a sequence or optional that a subgraph passes on",
         name);
  };
  for (const Graph* each : graphs_within(graph)) {
    for (const Node& node : each->nodes) {
      const auto given = std::ranges::find_if(node.inputs, is_not_tensor);
      if (node.op == "Loop" && given != node.inputs.end()) refuse(*given);
      if (node.op == "Optional" && (node.inputs.empty() || node.inputs[0].empty())) refuse(node.name);
      const bool passes_on = node.op == "Identity" || node.op == "OptionalGetElement";
      if (kMakers.contains(node.op) || (passes_on && given != node.inputs.end()))
        not_tensors.insert(node.outputs.begin(), node.outputs.end());
    }
    for (const Port& output : each->outputs) {
      if (each != &graph && is_not_tensor(output.name)) refuse(output.name);
    }
  }
}

/// Folds `graph`, unless it has Ifs to settle first. Returns whether that was the last step.
bool simplify(Graph& graph) {
  const Graph before = std::move(graph);
  const KnownShapes known(before);
  std::optional<Graph> inlined = inline_branches(before, known);
  graph = inlined ? std::move(*inlined) : fold_sizes(before, known);
  return !inlined;
}

}  // namespace

Exported export_graph(const Contract& contract, const Pins& pins, std::optional<Release> target) {
  const RangeFitter fitter(contract.details().variants());
  const Pinned pinned = pinned_symbols(contract, fitter, pins);
  Exported exported{.graph = with_pins(fitter.signature(), pinned, pins.values)};
  Graph& graph = exported.graph;
  refuse_types_not_kept(graph);
  expect_valid(contract, fitter, pinned, graph);
  name_axes(graph, fitter, exported.notes);
  while (!simplify(graph)) continue;
  if (target == Release::kV84) graph = spell_out_layer_norms(graph, KnownShapes(graph));
  remove_unused(graph);
  remove_identities(graph);
  narrow_indices(graph);
  remove_unused(graph);
  make_node_names_unique(graph);
  annotate(exported);
  Report report;
  if (target) check_target(graph, *target, report);
  for (const Problem& problem : report.problems) exported.notes.push_back("still refused: " + problem.message);
  return exported;
}

}  // namespace pliant::interop
