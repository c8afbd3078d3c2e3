#include "tasks/compare/comparison.h"

#include <algorithm>
#include <set>

#include "base/log.h"
#include "graph/builder.h"
#include "shape/evaluate.h"

namespace pliant {
namespace {

/// A node's place in its graph, and one of its outputs. They sort in the order of execution.
using Result = std::pair<size_t, std::string>;

/// `value` and the results of nodes that it depends on.
std::set<Result> results_behind(const Graph& graph, const std::string& value) {
  std::set<std::string> needed{value};
  std::set<Result> results;
  for (size_t i = graph.nodes.size(); i-- > 0;) {
    for (const std::string& output : graph.nodes[i].outputs) {
      if (!needed.contains(output)) continue;
      results.emplace(i, output);
      for (std::string& read : values_read(graph.nodes[i])) needed.insert(std::move(read));
    }
  }
  return results;
}

Tensor value_in_run(const ModelData& model, const EngineOptions& options, const Tensors& inputs,
                    const std::string& value) {
  auto probed = std::make_shared<ModelData>();
  probed->source = model.source;
  probed->verify_weights = model.verify_weights;
  probed->graphs = model.graphs;
  Graph& graph = probed->graphs[static_cast<size_t>(&model.graph(options.graph) - model.graphs.data())];
  // What fp16 rounds depends on what comes later. In fp32, the rest of the graph need not run.
  if (options.precision == Precision::kFp32) graph.outputs.clear();
  if (std::ranges::count(graph.outputs, value, &Port::name) == 0) graph.outputs.push_back({.name = value});
  return Engine(Model(std::move(probed)), options).run(inputs).at(value);
}

/// A side must give its NaN, not fail on it.
EngineOptions resolved(const Model& model, EngineOptions options) {
  options.allow_non_finite = true;
  const Engine engine(model, options);
  options.device = engine.device();
  options.precision = engine.precision();
  return options;
}

double usual_tolerance(Precision precision) {
  if (precision == Precision::kBf16) return 8e-2;  // it has three bits fewer than fp16
  return precision == Precision::kFp16 ? 1e-2 : 1e-4;
}

}  // namespace

const OutputDifference* Agreement::first_failure() const {
  const auto found = std::ranges::find_if(outputs, [&](const OutputDifference& output) { return !agrees(output); });
  return found != outputs.end() ? &*found : nullptr;
}

Comparison::Comparison(Model model, EngineOptions subject, EngineOptions baseline, std::optional<double> tolerance)
    : model_(std::move(model)),
      subject_(resolved(model_, std::move(subject))),
      baseline_(resolved(model_, std::move(baseline))),
      tolerance_(tolerance) {}

void Comparison::take(Tensors inputs) {
  inputs_ = std::move(inputs);
  expected_ = Engine(model_, baseline_).run(inputs_);
}

double Comparison::tolerance_for(const EngineOptions& options) const {
  return tolerance_.value_or(std::max(
      {usual_tolerance(options.precision), usual_tolerance(subject_.precision), usual_tolerance(baseline_.precision)}));
}

Agreement Comparison::judge(const EngineOptions& options) const {
  const Tensors actual = Engine(model_, options).run(inputs_);
  Agreement agreement{.tolerance = tolerance_for(options)};
  for (const Port& port : model_.data()->graph(options.graph).outputs)
    agreement.outputs.push_back({port.name, difference(actual.at(port.name), expected_.at(port.name))});
  return agreement;
}

std::optional<Difference> Comparison::probe(const EngineOptions& options, const std::string& value) {
  try {
    if (!expected_.contains(value)) expected_.emplace(value, value_in_run(*model_.data(), baseline_, inputs_, value));
    return difference(value_in_run(*model_.data(), options, inputs_, value), expected_.at(value));
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kBadInput) throw;
    log(LogLevel::kInfo, "passing over '{}': {}", value, error.what());
    return std::nullopt;
  }
}

Parting Comparison::first_parting(const EngineOptions& options, const OutputDifference& failure) {
  const Graph& graph = model_.data()->graph(options.graph);
  std::set<Result> suspects = results_behind(graph, failure.name);
  if (suspects.empty()) return {nullptr, failure.name, failure.difference};

  // The last suspect is always known to be off. One that agrees clears all that it depends on.
  Difference latest = failure.difference;
  while (suspects.size() > 1) {
    const Result middle = *std::next(suspects.begin(), static_cast<ptrdiff_t>(suspects.size() - 1) / 2);
    const std::optional<Difference> here = probe(options, middle.second);
    if (!here) {
      suspects.erase(middle);
      continue;
    }
    log(LogLevel::kInfo, "{} suspects; {} is off by {:.3g}", suspects.size(), graph.nodes[middle.first].name,
        here->error);
    const bool is_off = here->error > tolerance_for(options);
    const std::set<Result> behind = results_behind(graph, middle.second);
    std::erase_if(suspects, [&](const Result& suspect) { return behind.contains(suspect) != is_off; });
    if (is_off) latest = *here;
  }
  return {&graph.nodes[suspects.begin()->first], suspects.begin()->second, latest};
}

double multiply_adds(const ModelData& model, const Graph& graph, const Admission& admission) {
  TraceOptions options = admission.options;
  options.hint = admission.symbols;
  options.lower = true;
  const auto count = [&](std::span<const Dim> dims) {
    double product = 1;
    for (const Dim dim : dims) product *= static_cast<double>(evaluate(dim, admission.symbols));
    return product;
  };
  const Trace lowered = trace(graph, model.dims, options);
  double total = 0;
  for (const Step& step : lowered.plan.steps) {
    if (const auto* product = std::get_if<MatMul>(&step.primitive)) {
      total += count(step.shape) * count(std::span(product->a.shape).last(1));
    } else if (const auto* conv = std::get_if<Conv>(&step.primitive)) {
      total += count(step.shape) * count(std::span(conv->weights.shape).subspan(1));
    }
  }
  return total;
}

}  // namespace pliant
