#pragma once

#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "graph/graph.h"
#include "plan/plan.h"
#include "shape/dim.h"

// Tracing runs every operator's definition once over symbolic sizes. It yields the conditions that make up the contract
// and, if asked, the plan.
namespace pliant {

/// A free axis of an input, or a value that sets a shape. Its place in Trace::symbols is the id of its Dim, and is the
/// same in every trace of a graph.
struct Symbol {
  size_t input = 0;
  size_t axis = 0;
  /// If set, it stands for element number `axis` of a small input whose values set a shape. A real one holds a real
  /// Dim.
  bool is_value = false;
};

enum class Rule : uint8_t {
  kGuard,      // not a demand: this trace describes only the shapes for which it holds
  kEqual,      // operands: a, b
  kBroadcast,  // a, b: equal, or one is 1
  kAtLeast,    // a, b: a >= b
  kDivides,    // a, b: a is a multiple of b
  kOther,
};

/// A size that a condition speaks of.
struct Operand {
  Dim size;
  /// The value that it belongs to, or was read from; empty if it is an attribute or the rule's own.
  std::string value;
  /// Its axis in that value's shape, or -1, as for a count of elements.
  int axis = -1;
};

struct Condition {
  /// 0 or 1.
  Dim holds;
  Rule rule = Rule::kOther;
  const Node* node = nullptr;
  /// What the node does and needs, to follow its name: "joins tensors that must be equally large on axis 3".
  std::string demand;
  std::vector<Operand> operands;
};

struct TracedValue {
  DType type = DType::kF32;
  Dims shape;
  /// Null for an input or a weight.
  const Node* producer = nullptr;
  /// The elements of a small tensor that follows from sizes and constants alone. Real Dims if the type is real.
  std::optional<Dims> elements;
};

/// A size that only a run can tell, such as NonZero's count.
struct RunTimeSize {
  const Node* node = nullptr;
  /// Its upper bound. The lower one is 0.
  Dim most;
  /// For a number that is no such count, what it is: "element 1 of 'shape'". It has no bounds.
  std::string meaning;
};

struct TraceOptions {
  /// A value for each symbol. It settles what a trace cannot leave open: ranks, axes and branches. By default each
  /// is 2.
  std::vector<int64_t> hint;
  /// For each symbol, what to trace with in its place: a constant, or another symbol. By default itself.
  Dims replacements;
  bool lower = false;
};

/// Points into its Graph.
struct Trace {
  std::vector<Symbol> symbols;
  /// In the graph's order; each may assume those before it. One that is always true is left out.
  std::vector<Condition> conditions;
  /// Whether the inputs' contents set a size or steer the control flow. Such a graph runs in stages, and `plan` ends
  /// at the first node that needs them.
  bool needs_stages = false;
  /// The nodes after which not even ranks are known before a run. What depends on them has no true entry in `values`.
  std::vector<const Node*> undecided;
  /// Their symbols are numbered on from `symbols`.
  std::vector<RunTimeSize> run_time_sizes;
  /// The conditions on those, and the ones inside a branch that the inputs' contents choose.
  std::vector<Condition> run_time_conditions;
  /// False if the trace stopped after a condition that can never hold, or at a choice that it could not make because
  /// the hint had already broken a condition.
  bool complete = true;
  /// Every value, by name.
  std::unordered_map<std::string, TracedValue> values;
  /// One step or more for each node, not yet optimised. Only with TraceOptions::lower.
  Plan plan;
};

/// The free axes, then the elements of the small inputs whose values set a shape.
std::vector<Symbol> symbols_of(const Graph& graph);
/// The Dim that stands for the symbol number `id`.
Dim dim_of(const Graph& graph, const Symbol& symbol, int id, DimPool& dims);
/// Whether any of `dims` depends on a size that only a run can tell.
bool needs_a_run(const Trace& trace, std::span<const Dim> dims);

/// Throws if the graph has unsupported operators, listing them all, or is malformed.
Trace trace(const Graph& graph, const std::shared_ptr<DimPool>& dims, const TraceOptions& options = {});

}  // namespace pliant
