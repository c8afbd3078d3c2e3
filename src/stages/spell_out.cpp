#include "stages/spell_out.h"

#include <algorithm>
#include <utility>

#include "base/fail.h"
#include "graph/builder.h"
#include "graph/pruning.h"
#include "ops/control.h"

namespace pliant {
namespace {

using Names = std::vector<std::string>;
using Body = std::shared_ptr<const Graph>;

Node own_node(const Node& source, std::string op, Names inputs, Names outputs, Attributes attributes = {}) {
  return {source.name,       std::move(op),      std::string(kOwnDomain),
          std::move(inputs), std::move(outputs), std::move(attributes)};
}

Attributes attributes_of(const ScanAxis& axis) {
  return {{"axis", axis.axis}, {"reverse", static_cast<int64_t>(axis.is_reversed)}};
}

/// The axis along which an output is as long as the count. Nothing if its size is known beforehand.
std::optional<int64_t> counted_axis(const Node& node, size_t output) {
  if (node.op == "NonZero") return 1;
  if (node.op == "Unique" && output == 2) return std::nullopt;
  const auto given = node.attributes.find("axis");
  const auto* axis = output == 0 && given != node.attributes.end() ? std::get_if<int64_t>(&given->second) : nullptr;
  return axis != nullptr ? *axis : 0;
}

bool is_counted(const Node& node) {
  return node.op == "NonZero" || node.op == "NonMaxSuppression" || node.op == "Compress" || node.op == "Unique";
}

class Speller {
 public:
  Graph spell(Graph graph, int opset) {
    drop_unused_nodes(graph);
    for (Node& node : std::exchange(graph.nodes, {})) {
      if (node.domain.empty() && node.op == "Scan") {
        add_scan(node, opset, graph.nodes);
      } else if (node.domain.empty() && is_counted(node)) {
        add_counted(node, graph.nodes);
      } else {
        for (auto& [name, attribute] : node.attributes) {
          if (auto* body = std::get_if<Body>(&attribute)) *body = std::make_shared<const Graph>(spell(**body, opset));
        }
        graph.nodes.push_back(std::move(node));
      }
    }
    return graph;
  }

 private:
  std::string new_name(const Node& node, std::string_view what) {
    return fmt::format("{} ({} #{})", node.name, what, ++names_made_);
  }

  void add_counted(const Node& node, std::vector<Node>& nodes) {
    const size_t padded = nodes.size();
    const std::string count = new_name(node, "count");
    nodes.push_back(own_node(node, "Padded" + node.op, node.inputs, {count}, node.attributes));
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      const std::optional<int64_t> axis = node.outputs[i].empty() ? std::nullopt : counted_axis(node, i);
      const std::string whole = axis ? new_name(node, "padded") : node.outputs[i];
      nodes[padded].outputs.push_back(whole);
      if (axis) nodes.push_back(own_node(node, "TakeFirst", {whole, count}, {node.outputs[i]}, {{"axis", *axis}}));
    }
  }

  void add_scan(const Node& scan, int opset, std::vector<Node>& nodes) {
    ScanLayout layout;
    try {
      layout = scan_layout(scan, opset);
    } catch (const Error& error) {
      fail("{} (Scan): {}", scan.name, error.what());
    }
    Graph body = spell(body_of(scan), opset);
    if (opset >= 9) return add_loop(scan, layout, std::move(body), nodes);

    // Opset 8 scans each row of a batch: a Scan with no states around one with them.
    Node row{.name = scan.name};
    Graph rows{.name = body.name};
    for (size_t i = 0; i < body.inputs.size(); ++i)
      rows.inputs.push_back({row.inputs.emplace_back(new_name(scan, "row"))});
    for (const Port& output : body.outputs)
      rows.outputs.push_back({row.outputs.emplace_back(new_name(scan, "row")), output.type});
    add_loop(row, layout, std::move(body), rows.nodes);
    const ScanLayout batch{0, std::vector<ScanAxis>(row.inputs.size()), std::vector<ScanAxis>(row.outputs.size())};
    add_loop({.name = scan.name, .inputs = {scan.inputs.begin() + 1, scan.inputs.end()}, .outputs = scan.outputs},
             batch, std::move(rows), nodes);
  }

  void add_loop(const Node& scan, const ScanLayout& layout, Graph body, std::vector<Node>& nodes) {
    const std::string length = new_name(scan, "length");
    const std::string trip = new_name(scan, "trip");
    const std::string goes_on = new_name(scan, "condition");
    const auto first_walked = scan.inputs.begin() + static_cast<ptrdiff_t>(layout.states);

    std::vector<int64_t> axes;
    for (size_t i = 0; i < layout.inputs.size(); ++i) {
      axes.push_back(layout.inputs[i].axis);
      // Under a name of its own, since the body may use the input's for its slice.
      const std::string whole = new_name(scan, "input");
      nodes.push_back({scan.name, "Identity", "", {scan.inputs[layout.states + i]}, {whole}});
      body.nodes.insert(body.nodes.begin(),
                        own_node(scan, "ScanInput", {whole, trip}, {body.inputs[layout.states + i].name},
                                 attributes_of(layout.inputs[i])));
    }
    body.inputs.resize(layout.states);
    body.inputs.insert(body.inputs.begin(), {{trip, DType::kI64}, {goes_on, DType::kBool}});
    body.outputs.insert(body.outputs.begin(), {goes_on, DType::kBool});
    nodes.push_back(own_node(scan, "ScanLength", {first_walked, scan.inputs.end()}, {length}, {{"axes", axes}}));

    const size_t loop = nodes.size();
    nodes.push_back(
        {scan.name, "Loop", "", {length, ""}, {}, {{"body", std::make_shared<const Graph>(std::move(body))}}});
    nodes[loop].inputs.insert(nodes[loop].inputs.end(), scan.inputs.begin(), first_walked);
    for (size_t i = 0; i < scan.outputs.size(); ++i) {
      const bool is_stacked = i >= layout.states && !scan.outputs[i].empty();
      const std::string result = is_stacked ? new_name(scan, "stacked") : scan.outputs[i];
      nodes[loop].outputs.push_back(result);
      if (!is_stacked) continue;
      nodes.push_back(
          own_node(scan, "ScanOutput", {result}, {scan.outputs[i]}, attributes_of(layout.outputs[i - layout.states])));
    }
  }

  size_t names_made_ = 0;
};

}  // namespace

Graph spell_out_for_stages(const Graph& graph) { return Speller().spell(graph, graph.opset); }

}  // namespace pliant
