#include "api/compiled_graph.h"

#include "api/precision.h"
#include "base/fail.h"
#include "shape/index_map.h"
#include "stages/spell_out.h"
#include "stages/stage.h"

namespace pliant {
namespace {

constexpr size_t kMostExecutables = 64;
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

/// The inputs as the first stage takes them. `sizes` has what stands for each symbol.
std::vector<RunValue> staged_inputs(const Graph& graph, const Admission& admission, const Dims& sizes) {
  std::vector<RunValue> inputs;
  for (const Port& port : graph.inputs) {
    RunValue& input = inputs.emplace_back(RunValue{.type = port.type});
    for (const DeclaredAxis& axis : *port.shape) input.sizes.push_back({axis.size.value_or(0)});
  }
  for (size_t id = 0; id < sizes.size(); ++id) {
    const Symbol& symbol = admission.variant->symbols[id];
    const int64_t origin = sizes[id].is_constant() ? Number::kConstant : -1 - sizes[id].id();
    RunValue& input = inputs[symbol.input];
    if (symbol.is_value) {
      (input.elements ? *input.elements : input.elements.emplace()).push_back({admission.symbols[id], origin});
    } else {
      input.sizes[symbol.axis] = {admission.symbols[id], origin, 1};
    }
  }
  return inputs;
}

}  // namespace

struct CompiledGraph::Stages {
  Stages(Graph spelled_out, StageCompiler how)
      : graph(std::move(spelled_out)), compiler(std::move(how)), staged(graph, compiler) {}

  Graph graph;
  StageCompiler compiler;
  StagedGraph staged;
};

CompiledGraph::CompiledGraph(std::shared_ptr<const ModelData> model, const EngineOptions& options)
    : model_(std::move(model)),
      graph_(model_->graph(options.graph)),
      contract_(model_, graph_),
      backend_(open_backend(options.device, options.threads)),
      precision_(options.precision),
      executables_(kMostExecutables),
      prepared_(kMostBindings) {
  model_->verify_weights(graph_);
  if (precision_ == Precision::kAuto)
    precision_ = backend_->location().kind == Location::kCuda ? Precision::kFp16 : Precision::kFp32;
  passes_ = {.precision = precision_options(precision_, options, graph_),
             .launches_are_costly = backend_->location().kind == Location::kCuda};
}

CompiledGraph::~CompiledGraph() = default;

std::shared_ptr<const Prepared> CompiledGraph::prepare(const Shapes& shapes, const Values& values) {
  const Key key{shapes, values};
  if (std::shared_ptr<const Prepared> known = prepared_.find(key)) return known;
  auto prepared = std::make_shared<Prepared>();
  const Admission admission = contract_.admit(shapes, values);
  if (admission.variant->needs_stages) {
    const StageCall first = prepare_stages(admission, *prepared);
    prepared->bound = first.bind();
  } else {
    prepared->executable = executable_for(admission);
    const Plan& plan = prepared->executable->plan();
    prepared->bound = prepared->executable->bind(bind_plan(plan, admission.symbols));
  }
  for (const Port& output : graph_.outputs) {
    Shape& shape = prepared->output_shapes.emplace_back();
    for (const Dim size : admission.variant->values.at(output.name).shape)
      shape.push_back(needs_a_run(*admission.variant, {&size, 1}) ? -1 : evaluate(size, admission.symbols));
  }
  return prepared_.insert(key, std::move(prepared));
}

int CompiledGraph::tune(const Shapes& shapes, const Values& values) {
  const Admission admission = contract_.admit(shapes, values);
  // Afterwards these shapes are bound afresh, with what was chosen.
  int timed = 0;
  if (admission.variant->needs_stages) {
    Prepared prepared;
    const StageCall first = prepare_stages(admission, prepared);
    timed = prepared.executable->tune(bind_plan(prepared.executable->plan(), first.symbols));
    first.variant->bindings.erase(first.symbols);
  } else {
    const std::shared_ptr<const Executable> executable = executable_for(admission);
    timed = executable->tune(bind_plan(executable->plan(), admission.symbols));
  }
  prepared_.erase({shapes, values});
  return timed;
}

StageCall CompiledGraph::prepare_stages(const Admission& admission, Prepared& prepared) {
  if (const std::lock_guard lock(compiling_); !stages_) {
    stages_ =
        std::make_unique<Stages>(spell_out_for_stages(graph_),
                                 StageCompiler{model_->dims, [this](Plan plan) { return compile(std::move(plan)); }});
  }
  prepared.staged = &stages_->staged;
  prepared.inputs = staged_inputs(graph_, admission, forced_replacements(graph_, *model_->dims, admission));
  Frame frame(prepared.staged->scope().size());
  for (size_t i = 0; i < prepared.inputs.size(); ++i) frame[i] = std::make_shared<const RunValue>(prepared.inputs[i]);
  StageCall first = prepared.staged->first_stage().prepare(frame);
  prepared.executable = first.variant->executable;
  return first;
}

std::shared_ptr<const Executable> CompiledGraph::executable_for(const Admission& admission) {
  const std::lock_guard lock(compiling_);
  if (std::shared_ptr<const Executable> known = executables_.find(admission.variant)) return known;
  TraceOptions options = admission.options;
  options.hint = admission.symbols;
  options.replacements = forced_replacements(graph_, *model_->dims, admission);
  options.lower = true;
  Trace lowered = trace(graph_, model_->dims, options);
  if (!lowered.complete) fail_internal("the plan of '{}' ends before its contract does", graph_.name);
  return executables_.insert(admission.variant, compile(std::move(lowered.plan)));
}

std::shared_ptr<const Executable> CompiledGraph::compile(Plan plan) const {
  optimise(plan, passes_);
  return backend_->compile(std::move(plan));
}

}  // namespace pliant
