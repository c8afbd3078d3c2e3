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
  Graph& graph = probed->graphs.emplace_back(model.graph(options.graph));
  // What fp16 rounds depends on what comes later. In fp32, the rest of the graph need not run.
  if (options.precision == Precision::kFp32) graph.outputs.clear();
  if (std::ranges::count(graph.outputs, value, &Port::name) == 0) graph.outputs.push_back({.name = value});
  return Engine(Model(std::move(probed)), options).run(inputs).at(value);
}

}  // namespace

Parting Comparison::first_parting(const std::string& output, const Difference& found) const {
  const ModelData& data = *model.data();
  const Graph& graph = data.graph(subject.graph);
  std::set<Result> suspects = results_behind(graph, output);
  if (suspects.empty()) return {nullptr, output, found};

  // The last suspect is always known to be off. One that agrees clears all that it depends on.
  Difference latest = found;
  while (suspects.size() > 1) {
    const auto [node, value] = *std::next(suspects.begin(), static_cast<ptrdiff_t>(suspects.size() - 1) / 2);
    const Difference here =
        difference(value_in_run(data, subject, inputs, value), value_in_run(data, baseline, inputs, value));
    log(LogLevel::kInfo, "{} suspects; {} is off by {:.3g}", suspects.size(), graph.nodes[node].name, here.error);
    const bool is_off = here.error > tolerance;
    const std::set<Result> behind = results_behind(graph, value);
    std::erase_if(suspects, [&](const Result& suspect) { return behind.contains(suspect) != is_off; });
    if (is_off) latest = here;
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
