#pragma once

#include <functional>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "ops/trace.h"
#include "ops/unsupported.h"
#include "ops/value.h"

namespace pliant {

/// Gives the element at some indices.
using ElementFunction = std::function<Expr(const Dims&)>;

/// Thrown in a lowering trace by a node that needs a run to get as far as itself first.
struct Cut {
  /// The value whose elements it must know. Empty if the node is control flow that the host has to steer.
  std::string value;
};

/// Thrown in any other trace by a node whose outputs' ranks only a run can tell.
struct Undecided {};

/// The state of one trace: what operators record their conditions in, and write their steps to.
class Tracer {
 public:
  Tracer(const Graph& graph, const std::shared_ptr<DimPool>& dims, const TraceOptions& options);
  virtual ~Tracer() = default;
  Trace run() &&;
  /// Whether this trace makes a plan. If not, it is for the contract.
  bool lowers() const { return options_.lower; }

  /// A value that is defined by now.
  Value find(const std::string& name);
  /// Null if no weight has that name.
  const Tensor* find_weight(const std::string& name) const;
  /// Traces a node's subgraph in place, and returns its outputs.
  std::vector<Value> trace_body(const Graph& body, const std::vector<Value>& inputs = {});
  /// Likewise for a body that a run may or may not enter, so that its conditions are left to the run. Nothing if it can
  /// only fail.
  std::optional<std::vector<Value>> trace_possible_body(const Graph& body, const std::vector<Value>& inputs = {});

  // Conditions. Each belongs to the node in hand.

  void require(Dim holds, Rule rule, std::string demand, std::vector<Operand> operands);
  /// Returns the simpler of the two sizes.
  Dim require_equal(const Operand& a, const Operand& b, std::string demand);
  void require_at_least(const Operand& a, const Operand& b, std::string demand);
  /// Returns the size that the two broadcast to.
  Dim require_broadcast(const Operand& a, const Operand& b, size_t axis);
  Dims broadcast_shape(const std::vector<Value>& values);

  /// Settles a condition that cannot be left open, and guards the trace with the answer. `usually` is the answer when
  /// the hint does not tell.
  bool decide(Dim condition, bool usually);
  /// Likewise for a number, such as an axis.
  int64_t decide(Dim number);
  /// Notes that the conditions so far keep `size` at 1 or more, which spares later operators a guard.
  void note_positive(Dim size) { positive_.insert(size); }
  bool is_positive(Dim size) const;

  // What only a run can tell. In a lowering trace, those that make something new throw Cut.

  /// The elements of a value that is data, as new symbols.
  const Dims& read_at_run(const Value& value);
  bool needs_a_run(std::span<const Dim> dims) const { return pliant::needs_a_run(trace_, dims); }
  /// A new size from 0 to `most`.
  Dim run_time_size(Dim most);
  Value unknown(DType type, const Dims& shape);
  /// Calls `attempt`, and if that returns false, forgets the sizes and conditions that it left to the run.
  bool try_out(const std::function<bool()>& attempt);

  // Steps.

  Value constant(const Tensor& tensor, const std::string& name = "");
  /// A tensor whose elements are known.
  Value known(DType type, const Dims& shape, Dims elements);
  Value map(DType type, const Dims& shape, const ElementFunction& element);
  /// A step over `shape` whose `element` may reduce along `axis`. The result has that axis, or size 1 in its place.
  Value map_rows(DType type, const Dims& shape, size_t axis, bool keep_row, const ElementFunction& element);
  /// A heavy primitive. `make` gets dense views of the operands; `epilogue`, if given, gets the result and its indices.
  Value primitive(DType type, const Dims& shape, const std::vector<Value>& operands,
                  const std::function<Primitive(const std::vector<View>&)>& make,
                  const std::function<Expr(const Expr&, const Dims&)>& epilogue = nullptr);
  /// A Routine over `operands`. It fills a new tensor for each type and shape in `results`.
  std::vector<Value> routine(std::shared_ptr<const Algorithm> algorithm, const std::vector<Value>& operands,
                             const std::vector<std::pair<DType, Dims>>& results);
  /// A copy of `base`, then written once for each element of `updates`, at the load that `place` makes of it.
  Value scatter(const Value& base, const Value& updates, const std::function<Expr(const Value&, const Dims&)>& place);

 protected:
  /// Thrown where the trace cannot go on with the sizes in hand.
  struct Stop {};

  /// A value that no node of this trace made, and that is no weight.
  virtual std::optional<Value> find_outside(const std::string& /*name*/) { return std::nullopt; }
  void trace_node(const Node& node);
  Value add_input(const std::string& name, DType type, const Dims& shape);
  /// Copies a tensor into a new output of the plan.
  void add_output(const std::string& name, const Value& value);

  const TraceOptions& options_;
  Trace trace_;
  std::vector<int64_t> hint_;
  /// Whether `hint_` is a call's own, and not made up.
  bool has_hint_;
  std::vector<const Graph*> scopes_;

 private:
  std::vector<Value> apply_operator(const Node& node);
  void define(const std::string& name, Value value);
  void define_input(size_t input);
  void finish_output(const Port& port);
  Value temporary(DType type, const Dims& shape);
  void emit(Primitive primitive, const Dims& shape, const std::function<Store(const Dims&)>& store);
  bool hint_holds();
  bool is_special_case() const;
  void leave_to_run();
  Dim run_time_symbol(RunTimeSize size, Interval bounds);

  const Node* node_ = nullptr;
  std::unordered_map<std::string, Value> values_;
  std::unordered_map<std::string, Dims> read_at_run_;
  std::unordered_set<Dim> required_;
  std::unordered_set<Dim> positive_;
  std::unordered_map<const Graph*, int> times_traced_;
  bool in_possible_body_ = false;
  /// Whether the node in hand rests on a guess at what a run will tell.
  bool is_guessing_ = false;
  size_t conditions_met_ = 0;  // by the hint
};

}  // namespace pliant
