#pragma once

#include <optional>
#include <string>

#include "contract/graph_contract.h"
#include "pliant/engine.h"
#include "tasks/compare/difference.h"

namespace pliant {

struct OutputDifference {
  std::string name;
  Difference difference;
};

struct Agreement {
  double tolerance = 0;
  /// In the graph's order.
  std::vector<OutputDifference> outputs;

  bool agrees(const OutputDifference& output) const { return output.difference.error <= tolerance; }
  /// Null if every output agrees.
  const OutputDifference* first_failure() const;
};

/// A node whose result is off although the values that it reads were not found to be.
struct Parting {
  const Node* node = nullptr;
  std::string value;
  Difference difference;
};

/// One call of one graph, made in a baseline's way and in others.
class Comparison {
 public:
  /// Both sides name the same graph. With no `tolerance`, the coarser side's precision sets it.
  Comparison(Model model, EngineOptions subject, EngineOptions baseline, std::optional<double> tolerance);

  /// These two have "auto" resolved.
  const EngineOptions& subject() const { return subject_; }
  const EngineOptions& baseline() const { return baseline_; }

  /// Runs the baseline. It comes before the rest.
  void take(Tensors inputs);
  /// Runs in the way of `options`: the subject's, or a variation of them.
  Agreement judge(const EngineOptions& options) const;
  /// Bisects the nodes that lead to an output that is off. Each round compiles and runs both sides, with one inner
  /// value as an output. The node is null if none makes that output.
  Parting first_parting(const EngineOptions& options, const OutputDifference& failure);

 private:
  double tolerance_for(const EngineOptions& options) const;
  /// Nothing for a value that cannot be an output, such as a sequence.
  std::optional<Difference> probe(const EngineOptions& options, const std::string& value);

  Model model_;
  EngineOptions subject_;
  EngineOptions baseline_;
  std::optional<double> tolerance_;
  Tensors inputs_;
  /// The baseline's outputs, and the inner values that have been probed.
  Tensors expected_;
};

/// The multiply-adds of the graph's products at admitted shapes.
double multiply_adds(const ModelData& model, const Graph& graph, const Admission& admission);

}  // namespace pliant
