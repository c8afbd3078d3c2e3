#pragma once

#include <unordered_map>
#include <unordered_set>

#include "ops/tracer.h"
#include "stages/stage_trace.h"

namespace pliant {

using NumberSet = std::unordered_set<const Number*>;

/// A lowering tracer that takes values from a frame as nodes ask for them, and notes their forms in `stage`.
class EdgeTracer final : public Tracer {
 public:
  /// The numbers in `pinned` are traced as constants.
  EdgeTracer(const Scope& scope, const Frame& frame, std::span<const StageTrace* const> earlier,
             const NumberSet& pinned, const std::shared_ptr<DimPool>& dims, StageTrace& stage);

  using Tracer::Stop;

  /// Traces a node, or returns why it has to wait.
  std::optional<Cut> try_node(const Node& node);
  void export_value(Slot slot);
  /// Moves the plan and the conditions into the stage. Returns the numbers that those allow one value only.
  NumberSet finish();

 private:
  std::optional<Value> find_outside(const std::string& name) override;
  Value import_value(const std::string& name, const RunValue& value, std::vector<const Form*> earlier, Form& form);
  Dim symbol_for(const Number& number, Interval bounds);
  Form export_form(const std::string& name, const Value& value);
  int64_t least_size(Dim size) const;

  const Scope& scope_;
  const Frame& frame_;
  std::span<const StageTrace* const> earlier_;
  const NumberSet& pinned_;
  StageTrace& stage_;
  std::unordered_map<int64_t, Dim> by_origin_;
  std::vector<std::pair<const Number*, Dim>> symbol_uses_;
  std::unordered_map<BufferId, size_t> inputs_;
  std::unordered_map<BufferId, size_t> outputs_;
};

}  // namespace pliant
