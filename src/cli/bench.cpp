
#include "base/fail.h"
#include "base/file.h"
#include "cli/elapsed.h"
#include "cli/inputs.h"
#include "cli/json.h"
#include "cli/options.h"
#include "cli/perfetto.h"
#include "cli/step_report.h"
#include "cli/timed_run.h"
#include "graph/model_data.h"
#include "pliant/contract.h"

namespace pliant::cli {
namespace {

constexpr int64_t kLeastRuns = 3;
constexpr double kMegabyte = 1e6;

struct Measurement {
  double build_ms = 0;
  double first_ms = 0;
  std::vector<double> runs;
  RunPlan plan;
  size_t peak_bytes = 0;
};

size_t total_bytes(const Tensors& tensors) {
  size_t bytes = 0;
  for (const auto& [name, tensor] : tensors) bytes += tensor.bytes();
  return bytes;
}

Json to_json(const Engine& engine, const Shapes& shapes, const Measurement& measured) {
  return {{"device", engine.device()},
          {"precision", precision_name(engine.precision())},
          {"shapes", shapes},
          {"build_ms", measured.build_ms},
          {"first_ms", measured.first_ms},
          {"median_ms", percentile(measured.runs, 0.5)},
          {"p99_ms", percentile(measured.runs, 0.99)},
          {"runs", measured.runs.size()},
          {"peak_bytes", measured.peak_bytes},
          {"weight_bytes", measured.plan.weight_bytes},
          {"arena_bytes", measured.plan.arena_bytes},
          {"kernels", measured.plan.kernels}};
}

Json to_json(const std::vector<StepTime>& steps) {
  Json result = Json::array();
  for (const StepTime& step : steps)
    result.push_back({{"node", step.node}, {"description", step.description}, {"ms", step.milliseconds}});
  return result;
}

Json to_json(const std::vector<NodeTime>& nodes) {
  Json result = Json::array();
  for (const NodeTime& node : nodes)
    result.push_back({{"node", node.node}, {"op", node.op}, {"ms", node.milliseconds}, {"fused", node.fused}});
  return result;
}

void write_trace(const CommandLine& line, const Engine& engine, const std::vector<StepTime>& steps) {
  const std::string track = fmt::format("{}, {}", engine.device(), precision_name(engine.precision()));
  write_file(line.text("--trace"), json_text(trace_of(steps, line.text("MODEL"), track)));
}

void print_summary(const Engine& engine, const Shapes& shapes, const Measurement& measured) {
  const auto megabytes = [](size_t bytes) { return static_cast<double>(bytes) / kMegabyte; };
  fmt::print("device   {}, {}\n", engine.device(), precision_name(engine.precision()));
  for (const auto& [name, shape] : shapes) fmt::print("input    {} {}\n", name, to_string(shape));
  fmt::print("build    {:.1f} ms\n", measured.build_ms);
  fmt::print("first    {:.3f} ms\n", measured.first_ms);
  fmt::print("median   {:.3f} ms over {} runs\n", percentile(measured.runs, 0.5), measured.runs.size());
  fmt::print("p99      {:.3f} ms\n", percentile(measured.runs, 0.99));
  fmt::print("memory   {:.1f} MB at the peak; weights {:.1f} MB, arena {:.1f} MB\n", megabytes(measured.peak_bytes),
             megabytes(measured.plan.weight_bytes), megabytes(measured.plan.arena_bytes));
  fmt::print("kernels  {} a run\n", measured.plan.kernels);
}

ExitStatus bench(const CommandLine& line) {
  const EngineOptions options = engine_options(line);
  const int64_t runs = line.integer("--runs", kLeastRuns, 1, 100'000'000);
  const double seconds = line.number("--seconds", line.has("--runs") ? 0 : 2, 0, 86'400);
  Measurement measured;

  Clock::time_point start = Clock::now();
  const Model model = Model::load(line.text("MODEL"));
  measured.build_ms = milliseconds_since(start);

  const Graph& graph = model.data()->graph(options.graph);
  const auto [given, shapes, values] = judge_call(line, Contract(model, options.graph), graph);

  start = Clock::now();
  const Engine engine(model, options);
  measured.build_ms += milliseconds_since(start);

  const Tensors inputs = complete_inputs(graph, shapes, given);
  std::vector<std::string> kept_on_host;
  for (const auto& [name, value] : values) kept_on_host.push_back(name);
  TimedRun run(engine, inputs, kept_on_host);
  start = Clock::now();
  run.once();
  measured.first_ms = milliseconds_since(start);

  measured.plan = engine.prepare(shapes, values);
  const bool on_gpu = engine.device().starts_with("cuda");
  // A GPU captures its graph on a shape's second use, and needs a moment under load to raise its clock.
  if (on_gpu) run.repeat(kLeastRuns, 0.1);
  measured.runs = run.repeat(runs, seconds);
  measured.peak_bytes =
      on_gpu ? measured.plan.weight_bytes + measured.plan.arena_bytes + total_bytes(inputs) + total_bytes(run.outputs())
             : peak_resident_bytes();
  const bool times_steps = line.has("--steps") || line.has("--nodes") || line.has("--trace");
  const std::vector<StepTime> steps = times_steps ? run.steps() : std::vector<StepTime>();
  if (line.has("--trace")) write_trace(line, engine, steps);

  if (line.has("--json")) {
    Json result = to_json(engine, shapes, measured);
    if (line.has("--steps")) result["steps"] = to_json(steps);
    if (line.has("--nodes")) result["nodes"] = to_json(times_by_node(graph, steps));
    if (line.has("--plan")) result["plan"] = engine.describe_plan(shapes, values);
    print_json(result);
    return kDone;
  }
  if (line.has("--plan")) fmt::print("{}\n", engine.describe_plan(shapes, values));
  if (line.has("--steps")) fmt::print("{}\n", step_table(steps));
  if (line.has("--nodes")) fmt::print("{}\n", node_table(times_by_node(graph, steps)));
  print_summary(engine, shapes, measured);
  if (line.has("--trace")) fmt::print("trace    {}, for Perfetto\n", line.text("--trace"));
  return kDone;
}

Command describe() {
  return {.name = "bench",
          .summary = "Time a model at one set of shapes",
          .options = {model_option(),
                      input_set_option(),
                      shape_option(),
                      value_option(),
                      input_option(),
                      graph_option(),
                      device_option(),
                      precision_option(),
                      keep_fp32_option(),
                      allow_non_finite_option(),
                      threads_option(),
                      {"--runs", "N", "Time this many runs"},
                      {"--seconds", "S", "Time runs for this long (default 2, and at least 3 runs)"},
                      {.names = "--nodes", .help = "Show the time of each node, the slowest first"},
                      {"--trace", "FILE.json", "Write the steps' times as a trace, which Perfetto opens"},
                      {.names = "--steps", .help = "Show the time of each step"},
                      {.names = "--plan", .help = "Show the steps that run at these shapes"},
                      json_option()},
          .examples = {"pliant bench yolov3.onnx --shape 1x3x608x608",
                       "pliant bench facebook/sam-vit-base --graph encoder --shape 1x3x1024x1024 --nodes"},
          .run = bench};
}

const Registration kRegistration{describe};

}  // namespace
}  // namespace pliant::cli
