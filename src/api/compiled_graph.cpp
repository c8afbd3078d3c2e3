#include "api/compiled_graph.h"

#include "passes/passes.h"
#include "shape/index_map.h"

namespace pliant {
namespace {

constexpr size_t kMostBindings = 256;

/// Where the contract demands that a symbol equal a constant or another symbol, the plan is made with that in its
/// place.
Dims forced_replacements(const Graph& graph, DimPool& pool, const Admission& admission) {
  Dims replacements = admission.options.replacements;
  for (size_t id = replacements.size(); id < admission.symbols.size(); ++id)
    replacements.push_back(dim_of(graph, admission.variant->symbols[id], static_cast<int>(id), pool));
  Dims demands;
  for (const Condition& condition : admission.variant->conditions) {
    if (condition.holds.kind() == DimKind::kIsZero) demands.push_back(condition.holds.operands()[0]);
  }
  for (size_t k = 0; k < demands.size(); ++k) {
    const Dim zero = demands[k];
    if (zero.kind() != DimKind::kSum || zero.operands().back().kind() != DimKind::kSymbol) continue;
    const Dim symbol = zero.operands().back();
    const Dim value = symbol - zero * zero.coefficients().back();
    if (value == symbol || (!value.is_constant() && value.kind() != DimKind::kSymbol)) continue;
    Substitution substitute;
    substitute.replace(symbol, value);
    replacements = substitute(replacements);
    demands = substitute(demands);
  }
  return replacements;
}

}  // namespace

CompiledGraph::CompiledGraph(std::shared_ptr<const ModelData> model, const EngineOptions& options)
    : model_(std::move(model)),
      graph_(model_->graph(options.graph)),
      contract_(model_, graph_),
      backend_(open_backend(options.device, options.threads)),
      precision_(options.precision) {
  model_->verify_weights(graph_);
  if (precision_ == Precision::kAuto)
    precision_ = backend_->location().kind == Location::kCuda ? Precision::kFp16 : Precision::kFp32;
}

std::shared_ptr<const Prepared> CompiledGraph::prepare(const Shapes& shapes, const Values& values) {
  const Key key{shapes, values};
  if (std::shared_ptr<const Prepared> known = find(key)) return known;

  const Admission admission = contract_.admit(shapes, values);
  auto prepared = std::make_shared<Prepared>();
  prepared->executable = executable_for(admission);
  const Plan& plan = prepared->executable->plan();
  prepared->bound = prepared->executable->bind(bind_plan(plan, admission.symbols));
  for (const BufferId id : plan.outputs)
    prepared->output_shapes.push_back(prepared->bound->binding().values(plan.buffer(id).shape));

  const std::lock_guard lock(caching_);
  if (const auto raced = cached_.find(key); raced != cached_.end()) return raced->second->second;
  recent_.emplace_front(key, prepared);
  cached_.emplace(key, recent_.begin());
  if (recent_.size() > kMostBindings) {
    cached_.erase(recent_.back().first);
    recent_.pop_back();
  }
  return prepared;
}

int CompiledGraph::tune(const Shapes& shapes, const Values& values) {
  const Admission admission = contract_.admit(shapes, values);
  const std::shared_ptr<const Executable> executable = executable_for(admission);
  const int timed = executable->tune(bind_plan(executable->plan(), admission.symbols));
  // These shapes are bound afresh, with what was chosen.
  const std::lock_guard lock(caching_);
  if (const auto stale = cached_.find({shapes, values}); stale != cached_.end()) {
    recent_.erase(stale->second);
    cached_.erase(stale);
  }
  return timed;
}

std::shared_ptr<const Prepared> CompiledGraph::find(const Key& key) {
  const std::lock_guard lock(caching_);
  const auto found = cached_.find(key);
  if (found == cached_.end()) return nullptr;
  recent_.splice(recent_.begin(), recent_, found->second);
  return found->second->second;
}

std::shared_ptr<const Executable> CompiledGraph::executable_for(const Admission& admission) {
  const std::lock_guard lock(compiling_);
  std::shared_ptr<const Executable>& executable = executables_[admission.variant];
  if (executable) return executable;
  TraceOptions options = admission.options;
  options.hint = admission.symbols;
  options.replacements = forced_replacements(graph_, *model_->dims, admission);
  options.lower = true;
  Plan plan = trace(graph_, model_->dims, options).plan;
  optimise(plan, {.half_precision = precision_ == Precision::kFp16,
                  .launches_are_costly = backend_->location().kind == Location::kCuda});
  return executable = backend_->compile(std::move(plan));
}

}  // namespace pliant
