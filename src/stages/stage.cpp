#include "stages/stage.h"

#include <algorithm>
#include <numeric>

#include "base/fail.h"
#include "base/log.h"
#include "contract/run_time.h"
#include "ops/control.h"

namespace pliant {
namespace {

constexpr size_t kMostVariants = 64;
constexpr size_t kMostBindings = 256;

/// Reads a trace's symbols and inputs off a frame.
class Matcher {
 public:
  Matcher(const StageTrace& trace, StageCall& call) : call_(call), is_set_(trace.symbol_count) {
    call.symbols.assign(trace.symbol_count, 0);
    call.origins.assign(trace.symbol_count, Number::kConstant);
    call.inputs.clear();
  }

  bool matches(const Form& form, const RunValue& value) {
    if (form.kind != value.kind || form.type != value.type || form.elements.has_value() != value.elements.has_value())
      return false;
    if (form.input) call_.inputs.push_back(value.memory);
    return matches(form.sizes, value.sizes) && (!form.elements || matches(*form.elements, *value.elements)) &&
           std::ranges::equal(form.items, value.items,
                              [&](const Form& item, const Held& held) { return matches(item, *held); });
  }

 private:
  bool matches(const std::vector<Term>& terms, const std::vector<Number>& numbers) {
    return std::ranges::equal(terms, numbers, [&](const Term& term, const Number& number) {
      const Interval bounds = term.dim.bounds();
      if (number.value < bounds.low || number.value > bounds.high) return false;
      if (term.dim.is_constant()) return true;
      const auto id = static_cast<size_t>(term.dim.id());
      if (is_set_[id]) return call_.symbols[id] == number.value;
      is_set_[id] = true;
      call_.symbols[id] = number.value;
      call_.origins[id] = number.origin;
      return true;
    });
  }

  StageCall& call_;
  std::vector<bool> is_set_;
};

/// Whether the trace describes the frame. Throws if it does, and refuses it.
bool covers(const StageTrace& trace, const Frame& frame, StageCall& call) {
  Matcher matcher(trace, call);
  for (const auto& [slot, form] : trace.imports) {
    if (!matcher.matches(form, *frame[slot])) return false;
  }
  call.sizes.resize(trace.sizes.size());
  trace.sizes.run(call.symbols, {}, call.sizes);
  for (size_t i = 0; i < trace.conditions.size(); ++i) {
    if (call.sizes[trace.condition_places[i]] != 0) continue;
    if (trace.conditions[i].rule == Rule::kGuard) return false;
    throw ShapeError(refuse_at_run(trace.conditions[i], call.symbols));
  }
  return true;
}

}  // namespace

StageVariant::StageVariant(StageTrace traced, const StageCompiler& compiler, Stage* following)
    : trace(std::move(traced)),
      executable(compiler.compile(std::move(trace.plan))),
      next(following),
      bindings(kMostBindings) {}

std::shared_ptr<const BoundPlan> StageCall::bind() const {
  if (std::shared_ptr<const BoundPlan> known = variant->bindings.find(symbols)) return known;
  const Executable& executable = *variant->executable;
  return variant->bindings.insert(symbols, executable.bind(bind_plan(executable.plan(), symbols)));
}

StageCall Stage::prepare(const Frame& frame) {
  const std::lock_guard lock(mutex_);
  StageCall call;
  for (const auto& variant : variants_) {
    if (!covers(variant->trace, frame, call)) continue;
    call.variant = variant;
    return call;
  }

  std::vector<const StageTrace*> earlier;
  for (const auto& variant : variants_) earlier.push_back(&variant->trace);
  const std::string& name = graph_.scope().graph().name;
  StageTrace trace = trace_stage(graph_.scope(), progress_, frame, earlier, graph_.compiler().dims);
  if (!covers(trace, frame, call)) fail_internal("a stage of '{}' does not cover the sizes that it was made for", name);
  log(LogLevel::kInfo, "compiling a stage of '{}': {} nodes left before it, {} after", name, progress_.pending.size(),
      trace.next.pending.size());
  Stage* next = trace.next.pending.empty() ? nullptr : &graph_.stage_at(trace.next);
  call.variant = std::make_shared<const StageVariant>(std::move(trace), graph_.compiler(), next);
  // The first ones serve the usual sizes, so they stay.
  if (variants_.size() == kMostVariants) variants_.erase(variants_.begin() + kMostVariants / 2);
  variants_.push_back(call.variant);
  return call;
}

std::vector<std::shared_ptr<const StageVariant>> Stage::variants() const {
  const std::lock_guard lock(mutex_);
  return variants_;
}

StagedGraph::StagedGraph(const Graph& graph, const StageCompiler& compiler, const Scope* outer, bool is_loop_body)
    : scope_(graph, outer, is_loop_body), compiler_(compiler) {
  Progress start{std::vector<size_t>(graph.nodes.size())};
  std::iota(start.pending.begin(), start.pending.end(), size_t{0});
  first_ = &stage_at(start);
}

Stage& StagedGraph::stage_at(const Progress& progress) {
  const std::lock_guard lock(mutex_);
  const auto [entry, is_new] = stages_.try_emplace(progress, *this, progress);
  if (is_new) in_order_.push_back(&entry->second);
  return entry->second;
}

StagedGraph& StagedGraph::body(const Node& node, std::string_view attribute) {
  const std::lock_guard lock(mutex_);
  std::unique_ptr<StagedGraph>& staged = bodies_[{&node, std::string(attribute)}];
  if (!staged) staged = std::make_unique<StagedGraph>(body_of(node, attribute), compiler_, &scope_, node.op == "Loop");
  return *staged;
}

std::string StagedGraph::describe(const std::string& prefix) const {
  std::unique_lock lock(mutex_);
  const std::vector<const Stage*> stages = in_order_;
  std::vector<std::pair<std::string, const StagedGraph*>> bodies;
  for (const auto& [key, staged] : bodies_) {
    if (staged) bodies.emplace_back(fmt::format("{}{} of {}, ", prefix, key.second, key.first->name), staged.get());
  }
  lock.unlock();  // a stage takes this lock while it holds its own

  std::string text;
  for (size_t i = 0; i < stages.size(); ++i) {
    for (const auto& variant : stages[i]->variants()) {
      const Plan& plan = variant->executable->plan();
      if (!plan.steps.empty()) text += fmt::format("{}stage {}:\n{}", prefix, i + 1, to_string(plan));
    }
  }
  for (const auto& [title, staged] : bodies) text += staged->describe(title);
  return text;
}

}  // namespace pliant
