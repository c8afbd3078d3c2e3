#pragma once

#include <string>
#include <vector>

#include "graph/graph.h"

namespace pliant {

/// Writes a Graph. Importers, built-in models and tests all go through it. Values are known by their names.
class GraphBuilder {
 public:
  explicit GraphBuilder(std::string name, int opset = 17);

  /// `axes` has a number for each fixed axis and a name for each free one: {"batch", 3, "height", "width"}.
  std::string input(const std::string& name, DType type, const std::vector<std::variant<int64_t, std::string>>& axes);
  void add_input(Port port);
  std::string weight(const std::string& name, Tensor value);
  /// Weights under names of the builder's choice.
  std::string constant(Tensor value);
  std::string scalar(float value);
  std::string integer(int64_t value);
  std::string integers(const std::vector<int64_t>& values);

  /// Adds a node named after the scope and the operator, and returns its output.
  std::string op(const std::string& op, std::vector<std::string> inputs, Attributes attributes = {});
  std::vector<std::string> op_with_outputs(const std::string& op, size_t count, std::vector<std::string> inputs,
                                           Attributes attributes = {});
  /// Nodes may be added in any order.
  void add_node(Node node);
  /// The prefix of the next nodes' names, such as "/blocks.0/attn".
  void set_scope(std::string scope) { scope_ = std::move(scope); }

  /// Makes `value` an output called `name`.
  void output(const std::string& name, const std::string& value, DType type = DType::kF32);
  void add_output(Port port);

  /// Sorts the nodes. Throws for a cycle, a value defined twice, or one that nothing defines, unless the graph is
  /// `nested` in a node, where it may read the values around it.
  Graph finish(bool nested = false) &&;

 private:
  std::string unique_name(const std::string& stem);

  Graph graph_;
  std::string scope_;
  std::unordered_map<std::string, int> name_counts_;
};

/// The values that a node reads, including those that its subgraphs take from around it.
std::vector<std::string> values_read(const Node& node);

}  // namespace pliant
