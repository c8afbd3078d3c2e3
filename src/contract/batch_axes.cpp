#include "contract/batch_axes.h"

#include <algorithm>
#include <map>
#include <set>

#include "graph/builder.h"
#include "ops/registry.h"

namespace pliant {
namespace {

// Operators that treat all positions along an axis alike, or else change its size or repeat it in their output.
const std::set<std::string_view> kAxisBlind{
    "ArgMax",     "ArgMin",    "Concat",          "Einsum",          "Expand",    "Gemm",       "MatMul",
    "ReduceL1",   "ReduceL2",  "ReduceLogSum",    "ReduceLogSumExp", "ReduceMax", "ReduceMean", "ReduceMin",
    "ReduceProd", "ReduceSum", "ReduceSumSquare", "Split",           "Tile",      "Transpose"};
// Operators that keep apart the items along the first axis of their first input.
const std::set<std::string_view> kPerItem{"AveragePool",
                                          "BatchNormalization",
                                          "Conv",
                                          "ConvTranspose",
                                          "DepthToSpace",
                                          "GlobalAveragePool",
                                          "GlobalMaxPool",
                                          "GroupNormalization",
                                          "InstanceNormalization",
                                          "LRN",
                                          "MaxPool",
                                          "Resize",
                                          "SpaceToDepth",
                                          "Upsample"};
const std::set<std::string_view> kReshapes{"Flatten", "Reshape", "Squeeze", "Unsqueeze"};

// Where a tensor keeps its rows: `axis` has the size outer * batch * inner.
struct Rows {
  size_t axis = 0;
  Dim inner = 1;
};

// Follows the rows of one symbol through a trace.
class RowTracker {
 public:
  RowTracker(const Graph& graph, const Trace& trace, Dim batch) : graph_(graph), trace_(trace), batch_(batch) {}

  bool keeps_rows_apart() {
    if (!trace_.complete || trace_.needs_stages ||
        std::ranges::any_of(trace_.conditions, [&](auto& each) { return uses_batch(each.holds); })) {
      return false;
    }
    const auto is_tensor = [&](const std::string& name) { return name.empty() || trace_.values.contains(name); };
    for (const Node& node : graph_.nodes) {
      if (!std::ranges::all_of(node.outputs, is_tensor)) return false;
    }
    for (const Port& input : graph_.inputs) {
      if (const auto axis = batch_axis(shape(input.name))) rows_[input.name] = {*axis};
    }
    for (const Node& node : graph_.nodes) follow(node);
    return std::ranges::all_of(graph_.outputs, [&](const Port& output) {
      const auto rows = rows_.find(output.name);
      return rows != rows_.end() && shape(output.name)[rows->second.axis] == batch_;
    });
  }

 private:
  const Dims& shape(const std::string& value) const { return trace_.values.at(value).shape; }
  bool uses_batch(Dim size) { return contains(symbols_in_(size), batch_.id()); }

  std::optional<size_t> batch_axis(const Dims& sizes) {
    const auto uses = [&](Dim size) { return uses_batch(size); };
    if (std::ranges::count_if(sizes, uses) != 1) return std::nullopt;
    return std::ranges::find_if(sizes, uses) - sizes.begin();
  }

  bool tells_batch(const std::string& value) {
    const std::optional<Dims>& elements = trace_.values.at(value).elements;
    return elements && std::ranges::any_of(*elements, [&](Dim element) { return uses_batch(element); });
  }

  void follow(const Node& node) {
    for (const std::string& output : node.outputs) {
      if (output.empty() || trace_.values.at(output).elements) continue;
      std::optional<Rows> rows;
      if (!place_rows(node, shape(output), rows) || (node.op == "MaxPool" && output != node.outputs[0])) {
        mixed_.insert(output);
      } else if (rows) {
        rows_[output] = *rows;
      }
    }
  }

  // False if the rows mix, or might.
  bool place_rows(const Node& node, const Dims& output, std::optional<Rows>& rows) {
    const std::optional<size_t> axis = batch_axis(output);
    for (const std::string& input : values_read(node)) {
      if (input.empty()) continue;
      if (mixed_.contains(input) || (tells_batch(input) && input != sizes_input_of(node))) return false;
      const auto from = rows_.find(input);
      if (from == rows_.end()) continue;
      if (!axis || takes_axes_from_a_call(node)) return false;
      std::optional<Dim> inner = from->second.inner;
      if (kReshapes.contains(node.op)) {
        inner = reshaped_inner(shape(input), from->second, output, *axis);
      } else if (shape(input)[from->second.axis] != output[*axis] || !spares(node, input, from->second.axis)) {
        return false;
      }
      if (!inner || (rows && rows->inner != *inner)) return false;
      rows = Rows{*axis, *inner};
    }
    if (rows || std::ranges::none_of(output, [&](Dim size) { return uses_batch(size); })) return true;
    // Copies of something that has no rows are all alike.
    Dim inner;
    const bool copies = node.op == "Expand" || node.op == "Tile" || node.op == "ConstantOfShape";
    if (!copies || !axis || !divide_exactly(output[*axis], batch_, inner) || uses_batch(inner)) return false;
    rows = Rows{*axis, inner};
    return true;
  }

  std::optional<Dim> reshaped_inner(const Dims& from, const Rows& rows, const Dims& to, size_t axis) const {
    const Dim stride = rows.inner * product(std::span(from).subspan(rows.axis + 1));
    Dim inner;
    Dim outer;
    const bool is_whole = divide_exactly(stride, product(std::span(to).subspan(axis + 1)), inner) &&
                          divide_exactly(to[axis], batch_ * inner, outer);
    return is_whole ? std::optional(inner) : std::nullopt;
  }

  const Dims* elements(const Node& node, size_t input) const {
    if (input >= node.inputs.size() || node.inputs[input].empty()) return nullptr;
    const std::optional<Dims>& known = trace_.values.at(node.inputs[input]).elements;
    return known ? &*known : nullptr;
  }

  // The trace shows one choice of axes, and another may name that of the rows.
  bool takes_axes_from_a_call(const Node& node) const {
    const bool has_axes = node.op.starts_with("Reduce") || node.op == "Squeeze" || node.op == "Unsqueeze";
    const Dims* axes = has_axes ? elements(node, 1) : nullptr;
    return axes != nullptr && !std::ranges::all_of(*axes, &Dim::is_constant);
  }

  // Whether the node leaves alone the positions along one axis of an input.
  bool spares(const Node& node, const std::string& input, size_t axis) const {
    if (is_elementwise(node) || kAxisBlind.contains(node.op)) return true;
    if (node.op == "Gather" && input != node.inputs[0]) return true;
    if (std::ranges::count(node.inputs, input) != 1 || input != node.inputs[0]) return false;
    if (kPerItem.contains(node.op)) return axis == 0;
    const auto rank = std::ssize(shape(input));
    const auto position = static_cast<int64_t>(axis);
    const auto axis_attribute = [&](int64_t fallback) {
      const auto found = node.attributes.find("axis");
      const int64_t* given = found != node.attributes.end() ? std::get_if<int64_t>(&found->second) : nullptr;
      return ((given != nullptr ? *given : fallback) + rank) % rank;
    };
    const auto omits_axis = [&](const Dims* axes) {
      return axes != nullptr && std::ranges::all_of(*axes, [&](Dim each) {
               return each.is_constant() && each != position && each != position - rank;
             });
    };
    if (node.op == "Softmax" || node.op == "LogSoftmax") {
      return graph_.opset < 13 ? position < axis_attribute(1) : position != axis_attribute(-1);
    }
    if (node.op == "LayerNormalization" || node.op == "RMSNormalization") return position < axis_attribute(-1);
    if (node.op == "TopK") return position != axis_attribute(-1);
    if (node.op == "Gather") return position != axis_attribute(0);
    if (node.op == "CumSum") return omits_axis(elements(node, 1));
    if (node.op == "Slice") return node.inputs.size() < 5 || omits_axis(elements(node, 3));
    if (node.op == "Trilu") return position < rank - 2;
    if (node.op == "Pad" && node.inputs.size() < 4 && elements(node, 1) != nullptr)
      return elements(node, 1)->at(axis) == 0;
    return false;
  }

  const Graph& graph_;
  const Trace& trace_;
  Dim batch_;
  SymbolFinder symbols_in_;
  std::unordered_map<std::string, Rows> rows_;
  std::set<std::string> mixed_;
};

bool is_batch(const Variants& variants, const Rules& rules, const SymbolSet& group) {
  const Signature& signature = variants.signature();
  if (!std::ranges::all_of(group, [&](int id) { return rules.sizes[static_cast<size_t>(id)].is_everything(); })) {
    return false;
  }
  const Dim batch = variants.dims()->symbol(group[0]);
  if (group.size() == 1) return RowTracker(signature.graph(), rules.variant->trace(), batch).keeps_rows_apart();
  TraceOptions options{.hint = *rules.example};
  for (int id = 0; id < signature.count(); ++id) {
    const bool is_member = contains(group, id);
    options.replacements.push_back(is_member ? batch
                                             : dim_of(signature.graph(), signature.symbol(id), id, *variants.dims()));
    if (is_member) options.hint[static_cast<size_t>(id)] = 2;
  }
  const Trace tied = trace(signature.graph(), variants.dims(), options);
  return RowTracker(signature.graph(), tied, batch).keeps_rows_apart();
}

}  // namespace

SymbolSet batch_symbols(const Variants& variants, const Rules& rules) {
  const Signature& signature = variants.signature();
  // The candidates are each input's first free axis: all together, or else those of one name.
  SymbolSet firsts;
  std::map<std::string, SymbolSet> by_name;
  for (int id = 0; id < signature.count() && rules.example; ++id) {
    const bool is_first = firsts.empty() || signature.symbol(firsts.back()).input != signature.symbol(id).input;
    if (!is_first || signature.symbol(id).is_value) continue;
    firsts.push_back(id);
    by_name[signature.local_name(id)].push_back(id);
  }
  if (by_name.size() > 1 && is_batch(variants, rules, firsts)) return firsts;
  for (const int id : firsts) {
    const SymbolSet& group = by_name.at(signature.local_name(id));
    if (group[0] == id && is_batch(variants, rules, group)) return group;
  }
  return {};
}

}  // namespace pliant
