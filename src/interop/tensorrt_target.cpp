#include "interop/tensorrt_target.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "base/element.h"
#include "base/fail.h"
#include "base/text.h"
#include "contract/formula.h"
#include "graph/subgraphs.h"
#include "interop/attributes.h"
#include "interop/profile/check_ranges.h"

// The facts are from the sources that tensorrt_release.cpp names.
namespace pliant::interop {
namespace {

constexpr size_t kMostAxes = 8;
constexpr int64_t kMostTopK = 3840;
/// Each costs two more traces.
constexpr int kMostIfsCompared = 16;

/// The inputs of a node that TensorRT takes as shape tensors.
bool takes_sizes(const Node& node, size_t input) {
  if (node.op == "ConstantOfShape" || node.op == "Range") return true;
  if (node.op == "Slice" || node.op == "Upsample") return input > 0;
  if (node.op == "Resize") return input > 1 || (input == 1 && node.inputs.size() == 2);
  constexpr std::string_view kSecond[] = {"Expand", "OneHot", "Pad", "Reshape", "Split", "Tile", "TopK"};
  return input == 1 && std::ranges::count(kSecond, node.op) > 0;
}

class TargetCheck {
 public:
  TargetCheck(const Graph& graph, Release release, Report& report)
      : graph_(graph), release_(release), name_(fmt::format("TensorRT {}", version_of(release))), report_(report) {
    for (const Graph* each : graphs_within(graph)) {
      for (const auto& [name, weight] : each->weights) weights_.emplace(name, &weight);
      for (const Node& node : each->nodes) {
        nodes_.push_back(&node);
        for (const std::string& output : node.outputs) producers_.emplace(output, &node);
      }
    }
    try {
      variants_.emplace(graph, std::make_shared<DimPool>());
      fitter_.emplace(*variants_);
      trace_ = &fitter_->rules().variant->trace();
    } catch (const Error& error) {
      report.warnings.push_back(fmt::format("shapes were not checked, since {}", error.what()));
    }
  }

  void run() {
    check_opset();
    check_operators();
    check_ports();
    for (const Node* node : nodes_) {
      check_initializers(*node);
      check_attributes(*node);
    }
    if (release_ != Release::kV10) check_int64();
    if (trace_ == nullptr) return;
    check_shape_tensors();
    check_values();
    const Problem misnamed = fitter_->misnamed().empty() ? Problem{} : misnamed_problem(*fitter_);
    const bool is_told = std::ranges::count(report_.problems, misnamed.message, &Problem::message) > 0;
    if (!misnamed.message.empty() && !is_told) report_.problems.push_back(misnamed);
  }

 private:
  void refuse(const Node& node, const std::string& reason) {
    report_.problems.push_back({.node = node.name, .message = node_text(node) + " " + reason});
  }

  const TracedValue* traced(const std::string& value) const {
    return trace_ != nullptr && trace_->values.contains(value) ? &trace_->values.at(value) : nullptr;
  }

  void check_opset() {
    const int top = top_opset(release_);
    const std::string text = fmt::format("the model uses opset {}, and {}", graph_.opset, name_);
    if (release_ == Release::kV10 && graph_.opset > top) {
      report_.warnings.push_back(
          fmt::format("{}.1 reads up to {}; later releases add operators one at a time", text, top));
    } else if (graph_.opset > top) {
      report_.problems.push_back({.message = fmt::format("{} reads up to {}", text, top)});
    } else if (release_ == Release::kV10 && graph_.opset < 9) {
      report_.problems.push_back({.message = text + " reads from 9 on"});
    }
  }

  void check_operators() {
    std::map<std::string, std::vector<const Node*>> by_operator;
    for (const Node* node : nodes_) by_operator[node->op].push_back(node);
    for (const auto& [op, nodes] : by_operator) {
      const std::optional<Release> since = first_release_with(op);
      if (since && *since <= release_) continue;
      const std::string where =
          nodes[0]->name + (nodes.size() > 1 ? fmt::format(" and {} more", nodes.size() - 1) : "");
      if (!nodes[0]->domain.empty() || op.ends_with("_TRT")) {
        report_.warnings.push_back(fmt::format("{} ({}) needs a plugin of that name to be loaded", op, where));
        continue;
      }
      std::string message = fmt::format("{} has no {}: {}", name_, op, where);
      if (since) message += fmt::format("\n  TensorRT {} has it", version_of(*since));
      if (op == "LayerNormalization") message += "; 'pliant export --target tensorrt-8.4' spells it out";
      const auto is_about_sizes = [&](const Node* node) {
        return !node->outputs.empty() && traced(node->outputs[0]) != nullptr && traced(node->outputs[0])->elements;
      };
      if (std::ranges::all_of(nodes, is_about_sizes))
        message += "\n  it only computes sizes, so 'pliant export' folds it away";
      report_.problems.push_back({.node = nodes[0]->name, .message = message});
    }
  }

  void check_ports() {
    for (const Port& input : graph_.inputs) {
      const auto refuse_input = [&](const std::string& reason) {
        report_.problems.push_back({.input = input.name, .message = fmt::format("'{}' {}", input.name, reason)});
      };
      if (input.type == DType::kU8 && release_ == Release::kV84)
        refuse_input("is uint8, which TensorRT takes from 8.5 on");
      if (input.type == DType::kI64 && release_ != Release::kV10) {
        report_.warnings.push_back(fmt::format("'{}' is int64, and {} takes it as int32", input.name, name_));
      }
      if (trace_ != nullptr && is_float(input.type) &&
          std::ranges::count(variants_->signature().value_inputs(), input.name) > 0) {
        refuse_input(
            fmt::format("is {}, and an input whose values set a shape must hold integers\n"
                        "  'pliant export --value' fixes its values in the file",
                        name_of(input.type)));
      }
    }
  }

  void check_initializers(const Node& node) {
    const auto need = [&](size_t input, std::string_view what) {
      if (input >= node.inputs.size() || node.inputs[input].empty() || weights_.contains(node.inputs[input])) return;
      const TracedValue* value = traced(node.inputs[input]);
      const bool folds =
          value != nullptr && value->elements && std::ranges::all_of(*value->elements, &Dim::is_constant);
      refuse(node, fmt::format("computes its {}, and {} needs a constant{}", what, name_,
                               folds ? "\n  'pliant export' folds it" : ""));
    };
    if (node.op == "Slice") need(3, "axes");
    if (node.op == "Squeeze" || node.op == "Unsqueeze" || node.op == "CumSum" || node.op.starts_with("Reduce"))
      need(1, "axes");
    if (node.op == "Pad") need(3, "axes");
    if (release_ != Release::kV84) return;
    if (node.op == "TopK") need(1, "K");
    if (node.op != "NonMaxSuppression") return;
    need(2, "count of boxes");
    need(3, "IoU threshold");
    need(4, "score threshold");
    report_.warnings.push_back(fmt::format("{} pads the output of {} to a fixed size", name_, node_text(node)));
  }

  void check_attributes(const Node& node) {
    const auto lacks = [&](bool is_used, std::string_view what) {
      if (is_used) refuse(node, fmt::format("uses {}, which {} lacks", what, name_));
    };
    const auto text = [&](std::string_view name, const char* fallback = "") {
      return attribute_or<std::string>(node, name, fallback);
    };
    const bool has_second_output = node.outputs.size() > 1 && !node.outputs[1].empty();
    if (node.op == "Resize") {
      lacks(attribute_or<int64_t>(node, "antialias", 0) != 0, "antialiasing");
      lacks(text("mode") == "cubic" && release_ == Release::kV84, "the cubic mode");
      const std::string mapping = text("coordinate_transformation_mode");
      lacks(mapping == "tf_crop_and_resize" || mapping == "half_pixel_symmetric", mapping);
    } else if (node.op == "MaxPool" || node.op == "AveragePool") {
      const auto dilations = attribute_or<std::vector<int64_t>>(node, "dilations", {});
      lacks(std::ranges::count(dilations, 1) != std::ssize(dilations), "dilations");
      lacks(has_second_output, "the output of indices");
    } else if (node.op == "TopK") {
      const TracedValue* k = node.inputs.size() > 1 ? traced(node.inputs[1]) : nullptr;
      const Dim count = k != nullptr && k->elements && k->elements->size() == 1 ? k->elements->front()
                                                                                : attribute_or<int64_t>(node, "k", 0);
      if (count.bounds().low > kMostTopK)
        refuse(node, fmt::format("takes the top {}, and the limit is {}", count.bounds().low, kMostTopK));
      lacks(attribute_or<int64_t>(node, "sorted", 1) == 0 && release_ == Release::kV10, "sorted=0");
    }
    lacks(node.op == "ScatterND" && text("reduction", "none") != "none", "a reduction");
    lacks(node.op == "Pad" && text("mode") == "wrap" && release_ != Release::kV10, "the wrap mode");
    lacks(node.op == "Einsum" && text("equation").find("...") != std::string::npos && release_ != Release::kV10,
          "an ellipsis");
    lacks(node.op == "LayerNormalization" && has_second_output, "the output of means");
  }

  void check_int64() {
    const auto is_clamped = [](const auto& entry) {
      const Tensor& weight = *entry.second;
      for (int64_t i = 0; i < weight.count() && weight.type() == DType::kI64; ++i) {
        if (!std::in_range<int32_t>(read_integer(DType::kI64, weight.data(), i))) return true;
      }
      return false;
    };
    const auto count = std::ranges::count_if(weights_, is_clamped);
    if (count == 0) return;
    report_.warnings.push_back(
        fmt::format("{} will clamp {} int64 constant{} to int32, such as '{}'; that is harmless for the end of a Slice",
                    name_, count, count == 1 ? "" : "s", std::ranges::find_if(weights_, is_clamped)->first));
  }

  /// The nodes that compute what another takes as sizes.
  std::unordered_set<const Node*> shape_arithmetic() const {
    std::vector<std::string_view> pending;
    for (const Node* node : nodes_) {
      for (size_t input = 0; input < node->inputs.size(); ++input) {
        if (takes_sizes(*node, input)) pending.push_back(node->inputs[input]);
      }
    }
    std::unordered_set<const Node*> found;
    while (!pending.empty()) {
      const auto producer = producers_.find(pending.back());
      pending.pop_back();
      if (producer == producers_.end()) continue;
      const Node& node = *producer->second;
      if (node.op == "Shape" || node.op == "Size" || !found.insert(&node).second) continue;
      for (const std::string& input : node.inputs) {
        if (!input.empty()) pending.push_back(input);
      }
    }
    return found;
  }

  void check_shape_tensors() {
    const std::unordered_set<const Node*> arithmetic = shape_arithmetic();
    const auto is_deep = [&](const std::string& name) {
      return traced(name) != nullptr && traced(name)->shape.size() > 1;
    };
    const auto is_told = [&](const std::string& name) { return is_deep(name) && producers_.contains(name); };
    const size_t before = report_.problems.size();
    for (const Node* node : nodes_) {
      if (!arithmetic.contains(node)) continue;
      if (node->op == "OneHot" && release_ == Release::kV86)
        refuse(*node, "computes sizes, which OneHot cannot do in " + name_);
      if (release_ != Release::kV84 || !is_deep(node->outputs[0]) || std::ranges::any_of(node->inputs, is_told))
        continue;
      const TracedValue* target = node->op == "Reshape" ? traced(node->inputs[1]) : nullptr;
      const Dims& sizes = target != nullptr && target->elements ? *target->elements : traced(node->outputs[0])->shape;
      std::vector<std::string> texts;
      for (const Dim size : sizes) texts.push_back(size_text(size));
      refuse(*node, fmt::format("{} [{}], and before 8.5 a shape tensor has at most one axis",
                                target != nullptr ? "reshapes a shape tensor to" : "makes a shape tensor of shape",
                                join(texts, ",")));
    }
    if (report_.problems.size() > before)
      report_.problems.back().message += "\n  'pliant export' folds such arithmetic away";
  }

  std::string size_text(Dim size) const {
    return needs_a_run(*trace_, {&size, 1}) ? "?" : to_string(size, names_of(variants_->signature()));
  }

  void check_values() {
    int ifs = 0;
    for (size_t index = 0; index < graph_.nodes.size(); ++index) {
      const Node& node = graph_.nodes[index];
      if (node.op == "If" && ++ifs <= kMostIfsCompared) check_branches(index);
      const TracedValue* value = node.outputs.empty() ? nullptr : traced(node.outputs[0]);
      if (value == nullptr) continue;
      if (value->shape.size() > kMostAxes)
        refuse(node, fmt::format("makes a tensor with {} axes, and the limit is {}", value->shape.size(), kMostAxes));
      const bool is_output = std::ranges::count(graph_.outputs, node.outputs[0], &Port::name) > 0;
      if (value->type == DType::kU8 && node.op != "QuantizeLinear" && (!is_output || release_ == Release::kV84)) {
        refuse(node, release_ == Release::kV84 ? "makes uint8, which TensorRT 8.4 lacks"
                                               : "makes uint8, which only an input or an output may be");
      }
    }
    if (ifs > kMostIfsCompared)
      report_.warnings.push_back(
          fmt::format("the branches of only the first {} of {} Ifs were compared", kMostIfsCompared, ifs));
  }

  /// The shapes that an If gives when it is made to take one branch. Nothing if that branch cannot run.
  std::optional<std::vector<Dims>> branch_shapes(size_t index, bool then) const {
    Graph forced = graph_;
    forced.nodes[index].inputs[0] = "the branch that pliant tries";
    forced.weights.emplace(forced.nodes[index].inputs[0], Tensor::of<bool>({}, {then}));
    forced.nodes.resize(index + 1);
    forced.outputs.clear();
    std::vector<Dims> shapes;
    try {
      const Trace tried = trace(forced, variants_->dims(), fitter_->rules().variant->options());
      if (!tried.complete) return std::nullopt;
      for (const std::string& output : forced.nodes[index].outputs)
        shapes.push_back(tried.values.contains(output) ? tried.values.at(output).shape : Dims{});
    } catch (const Error&) {
      return std::nullopt;
    }
    return shapes;
  }

  /// TensorRT builds both branches, unless the condition is an initializer.
  void check_branches(size_t index) {
    const Node& node = graph_.nodes[index];
    if (node.inputs.empty() || weights_.contains(node.inputs[0]) || traced(node.inputs[0]) == nullptr) return;
    const auto then = branch_shapes(index, true);
    const auto otherwise = branch_shapes(index, false);
    const std::string cure =
        traced(node.inputs[0])->elements
            ? "\n  'pliant export' removes a branch that no valid input takes; --shape settles the rest"
            : "";
    if (!then || !otherwise)
      return refuse(node, "has a branch that does not fit its inputs, and TensorRT builds both" + cure);
    for (size_t i = 0; i < then->size(); ++i) {
      const Dims& a = (*then)[i];
      const Dims& b = (*otherwise)[i];
      if (a.size() != b.size()) {
        return refuse(node,
                      fmt::format("has branches whose outputs have {} and {} axes, and TensorRT needs them equal{}",
                                  a.size(), b.size(), cure));
      }
      if (a == b) continue;
      const std::string text = "has branches whose outputs differ in shape, which TensorRT allows from 10.11 on" + cure;
      return release_ == Release::kV10 ? report_.warnings.push_back(node_text(node) + " " + text) : refuse(node, text);
    }
  }

  const Graph& graph_;
  Release release_;
  std::string name_;
  Report& report_;
  /// These three take in the subgraphs.
  std::vector<const Node*> nodes_;
  std::map<std::string_view, const Tensor*> weights_;
  std::unordered_map<std::string_view, const Node*> producers_;
  std::optional<Variants> variants_;
  std::optional<RangeFitter> fitter_;
  /// Null if pliant cannot trace the graph.
  const Trace* trace_ = nullptr;
};

}  // namespace

void check_target(const Graph& graph, Release release, Report& report) { TargetCheck(graph, release, report).run(); }

}  // namespace pliant::interop
