#include "cli/trtexec/report.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include "base/element.h"
#include "base/file.h"
#include "base/text.h"
#include "cli/json.h"
#include "cli/timed_run.h"
#include "cli/trtexec/log.h"
#include "interop/engine_settings.h"

namespace pliant::cli::trtexec {
namespace {

using Measure = std::function<double(const Query&)>;

double total_of(std::span<const Query> queries, const Measure& measure) {
  return std::transform_reduce(queries.begin(), queries.end(), 0.0, std::plus(), measure);
}

double mean_of(std::span<const Query> queries, const Measure& measure) {
  return total_of(queries, measure) / static_cast<double>(queries.size());
}

/// Six digits, and no exponent, which scripts' patterns do not expect.
std::string figure(double value) {
  if (value == 0) return "0";
  return fmt::format("{:.{}f}", value, std::clamp(5 - static_cast<int>(std::floor(std::log10(value))), 0, 9));
}

std::string statistics(const Timing& timing, const Measure& measure, const SummaryOptions& options) {
  std::vector<double> times;
  for (const Query& query : timing.queries) times.push_back(measure(query));
  std::ranges::sort(times);
  const double median = (times[(times.size() - 1) / 2] + times[times.size() / 2]) / 2;
  std::string text = fmt::format("min = {} ms, max = {} ms, mean = {} ms, median = {} ms", figure(times.front()),
                                 figure(times.back()), figure(mean_of(timing.queries, measure)), figure(median));
  for (const double percent : options.percentiles)
    text += fmt::format(", percentile({:g}%) = {} ms", percent, figure(percentile(times, percent / 100)));
  return text;
}

void print_averages(std::span<const Query> queries, size_t runs) {
  inform(fmt::format("=== Trace details ===\nTrace averages of {} runs:", runs));
  for (; queries.size() >= runs; queries = queries.subspan(runs)) {
    const auto mean = [&](const Measure& measure) { return figure(mean_of(queries.first(runs), measure)); };
    inform(fmt::format("Average on {} runs - GPU latency: {} ms - Host latency: {} ms (enqueue {} ms)", runs,
                       mean(&Query::compute), mean(&Query::latency), mean(&Query::enqueue)));
  }
}

/// With as many digits as it takes to read the same number back.
std::string element_text(const Tensor& tensor, int64_t index) {
  if (tensor.type() == DType::kU64) return fmt::format("{}", tensor.values<uint64_t>()[index]);
  if (!is_float(tensor.type())) return fmt::format("{}", read_integer(tensor.type(), tensor.data(), index));
  const double value = read_real(tensor.type(), tensor.data(), index);
  return tensor.type() == DType::kF64 ? fmt::format("{}", value) : fmt::format("{}", static_cast<float>(value));
}

/// JSON has no NaN or infinity, so there they are null.
std::string elements_text(const Tensor& tensor, bool as_json) {
  std::string text;
  for (int64_t i = 0; i < tensor.count(); ++i) {
    if (i > 0) text += as_json ? ", " : " ";
    const bool is_null = as_json && !std::isfinite(read_real(tensor.type(), tensor.data(), i));
    text += is_null ? "null" : element_text(tensor, i);
  }
  return text;
}

}  // namespace

SummaryOptions summary_options(const CommandLine& flags) {
  SummaryOptions options{.runs_averaged = flags.integer("--avgRuns", 10, 1, 100'000'000)};
  for (const std::string& text : interop::comma_list(flags.text("--percentile", "90,95,99"))) {
    const CommandLine one({{"--percentile", {text}}});
    options.percentiles.push_back(one.number("--percentile", 0, 0, 100));
  }
  return options;
}

void print_summary(const Timing& timing, const SummaryOptions& options) {
  const double seconds = timing.wall_ms / 1000;
  inform(fmt::format("Warmup completed {} queries", timing.warm_up_queries));
  inform(fmt::format("Timing trace has {} queries over {} s", timing.queries.size(), figure(seconds)));
  print_averages(timing.queries, options.runs_averaged);
  inform("=== Performance summary ===");
  inform(fmt::format("Throughput: {} qps", figure(static_cast<double>(timing.queries.size()) / seconds)));
  const std::pair<std::string, Measure> lines[] = {{"Latency", &Query::latency},
                                                   {"Enqueue Time", &Query::enqueue},
                                                   {"H2D Latency", &Query::to_device},
                                                   {"GPU Compute Time", &Query::compute},
                                                   {"D2H Latency", &Query::to_host}};
  for (const auto& [label, measure] : lines) inform(label + ": " + statistics(timing, measure, options));
  inform(fmt::format("Total Host Walltime: {} s", figure(seconds)));
  inform(fmt::format("Total GPU Compute Time: {} s", figure(total_of(timing.queries, &Query::compute) / 1000)));
}

void report_times(const CommandLine& flags, const Timing& timing) {
  if (!flags.has("--exportTimes")) return;
  std::vector<std::string> entries;
  for (const Query& query : timing.queries) {
    const double computing = query.start + query.to_device;
    const double returning = query.end - query.to_host;
    entries.push_back(fmt::format(
        R"({{"startEnqMs": {1}, "endEnqMs": {2}, "startH2dMs": {0}, "endH2dMs": {1}, "startComputeMs": {1}, )"
        R"("endComputeMs": {3}, "startD2hMs": {4}, "endD2hMs": {5}, "h2dMs": {6}, "computeMs": {7}, "d2hMs": {8}, )"
        R"("latencyMs": {9}}})",
        query.start, computing, computing + query.enqueue, computing + query.compute, returning, query.end,
        query.to_device, query.compute, query.to_host, query.latency()));
  }
  write_file(flags.text("--exportTimes"), "[" + join(entries, ",\n ") + "]\n");
}

void report_outputs(const CommandLine& flags, const Graph& graph, const Tensors& outputs) {
  if (flags.has("--dumpOutput")) inform("Output Tensors:");
  std::vector<std::string> entries;
  for (const Port& port : graph.outputs) {
    const Tensor& tensor = outputs.at(port.name);
    const std::string shape = tensor.shape().empty() ? "" : to_string(tensor.shape());
    if (flags.has("--dumpOutput"))
      inform(fmt::format("{}: ({})\n{}\n", port.name, shape, elements_text(tensor, false)));
    if (!flags.has("--exportOutput")) continue;
    // A Json of every element would take many times the tensor's memory.
    const std::string head = json_text({{"name", port.name}, {"dimensions", shape}});
    entries.push_back(
        fmt::format(R"({},"values":[{}]}})", head.substr(0, head.rfind('}')), elements_text(tensor, true)));
  }
  if (flags.has("--exportOutput")) write_file(flags.text("--exportOutput"), "[" + join(entries, ",\n ") + "]\n");
}

void report_profile(const CommandLine& flags, const std::vector<StepTime>& steps) {
  double total = 0;
  for (const StepTime& step : steps) total += step.milliseconds;
  // Each step has one time, the median of a few runs, and so the count is 1.
  Json entries = Json::array({{{"count", 1}}});
  std::string table = "=== Profile (1 iterations ) ===\n   Time(ms)     Avg.(ms)   Median(ms)   Time(%)   Layer\n";
  const auto add_row = [&](const std::string& name, double time) {
    const double share = total > 0 ? 100 * time / total : 0;
    table += fmt::format("{0:11.2f}  {0:11.4f}  {0:11.4f}  {1:8.1f}   {2}\n", time, share, name);
    return Json{{"name", name}, {"timeMs", time}, {"averageMs", time}, {"medianMs", time}, {"percentage", share}};
  };
  for (const StepTime& step : steps) entries.push_back(add_row(step.node, step.milliseconds));
  add_row("Total", total);
  if (flags.has("--dumpProfile")) inform(table);
  if (flags.has("--exportProfile")) write_file(flags.text("--exportProfile"), json_text(entries));
}

void report_layers(const CommandLine& flags, const Graph& graph, const std::vector<StepTime>& steps) {
  Json report{{"Layers", Json::array()}, {"Bindings", Json::array()}};
  std::string text = "Layer Information:\nLayers:\n";
  for (const StepTime& step : steps) {
    report["Layers"].push_back({{"Name", step.node}, {"LayerType", step.description}, {"Nodes", step.nodes}});
    text += fmt::format("Name: {}, LayerType: {}\n", step.node, step.description);
  }
  text += "Bindings:\n";
  for (const std::vector<Port>* ports : {&graph.inputs, &graph.outputs}) {
    for (const Port& port : *ports) {
      report["Bindings"].push_back(port.name);
      text += port.name + "\n";
    }
  }
  if (flags.has("--dumpLayerInfo")) inform(text);
  if (flags.has("--exportLayerInfo")) write_file(flags.text("--exportLayerInfo"), json_text(report));
}

}  // namespace pliant::cli::trtexec
