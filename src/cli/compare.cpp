#include "base/fail.h"
#include "base/log.h"
#include "cli/inputs.h"
#include "cli/json.h"
#include "cli/options.h"
#include "tasks/compare/comparison.h"

namespace pliant::cli {
namespace {

constexpr double kFp32Tolerance = 1e-4;
constexpr double kFp16Tolerance = 1e-2;
/// Roughly, on one core of a server.
constexpr double kReferenceMultiplyAddsPerSecond = 1e8;
constexpr double kPatienceSeconds = 10;

struct Findings {
  std::vector<std::pair<std::string, Difference>> outputs;
  /// Absent if every output agrees.
  std::optional<Parting> parting;
};

/// Refuses before any memory is spent on the inputs.
Admission admit(const Contract& contract, const Shapes& shapes, const Tensors& given) {
  Values values;
  for (const std::string& name : contract.details().value_inputs()) {
    if (!given.contains(name)) continue;
    const Tensor reals = given.at(name).converted(DType::kF64);
    values[name].assign(reals.values<double>().begin(), reals.values<double>().end());
  }
  return contract.details().admit(shapes, values);
}

void warn_if_slow(double multiply_adds) {
  const double seconds = multiply_adds / kReferenceMultiplyAddsPerSecond;
  if (seconds < kPatienceSeconds) return;
  log(LogLevel::kWarning,
      "the reference back end may need {} for these {:.1f} billion multiply-adds; --against cpu or a smaller --shape "
      "is much quicker",
      seconds < 120 ? fmt::format("{:.0f} seconds", seconds) : fmt::format("{:.0f} minutes", seconds / 60),
      multiply_adds / 1e9);
}

std::string label(const EngineOptions& side) {
  return fmt::format("{} in {}", side.device, precision_name(side.precision));
}

/// Opens one side, and puts what "auto" came to in `options`.
Engine open_side(const Model& model, EngineOptions& options) {
  Engine engine(model, options);
  options.device = engine.device();
  options.precision = engine.precision();
  return engine;
}

Findings examine(const Comparison& comparison, const Graph& graph, const Tensors& actual, const Tensors& expected) {
  Findings findings;
  for (const Port& port : graph.outputs) {
    const Difference found = difference(actual.at(port.name), expected.at(port.name));
    findings.outputs.emplace_back(port.name, found);
    if (found.error <= comparison.tolerance || findings.parting) continue;
    log(LogLevel::kInfo, "'{}' differs; looking for the first node that does", port.name);
    findings.parting = comparison.first_parting(port.name, found);
  }
  return findings;
}

std::string in_words(const Difference& found) {
  return found.fault.empty() ? fmt::format("off by {:.2g}", found.error) : found.fault;
}

std::string advice(const Comparison& comparison, const Difference& found) {
  if (found.fault.ends_with("baseline")) return "the baseline gives NaN, so look at the model and its inputs";
  if (comparison.subject.precision == Precision::kFp16) return "if fp16 is the cause, --precision fp32 mends it";
  return "both sides are in fp32, so either the node magnifies rounding or a back end is at fault";
}

void print_text(const Comparison& comparison, const Findings& findings) {
  fmt::print("{} against {}, with a tolerance of {:g}\n", label(comparison.subject), label(comparison.baseline),
             comparison.tolerance);
  for (const auto& [name, found] : findings.outputs) {
    fmt::print("  {}  {}: {}\n", name, found.error <= comparison.tolerance ? "agrees" : "DIFFERS", in_words(found));
  }
  if (!findings.parting || findings.parting->node == nullptr) return;
  const Parting& parting = *findings.parting;
  fmt::print("the first node that differs is {} ({})\n  '{}': {}\n  {}\n", parting.node->name, parting.node->op,
             parting.value, in_words(parting.difference), advice(comparison, parting.difference));
}

Json to_json(const Difference& found) {
  return found.fault.empty() ? Json{{"error", found.error}} : Json{{"error", nullptr}, {"fault", found.fault}};
}

Json to_json(const Comparison& comparison, const Findings& findings) {
  Json result = {{"ok", !findings.parting},
                 {"device", comparison.subject.device},
                 {"precision", precision_name(comparison.subject.precision)},
                 {"against", comparison.baseline.device},
                 {"tolerance", comparison.tolerance},
                 {"outputs", Json::object()},
                 {"first", nullptr}};
  for (const auto& [name, found] : findings.outputs) result["outputs"][name] = to_json(found);
  if (!findings.parting || findings.parting->node == nullptr) return result;
  const Parting& parting = *findings.parting;
  result["first"] = {{"node", parting.node->name}, {"op", parting.node->op}, {"value", parting.value}};
  result["first"].update(to_json(parting.difference));
  return result;
}

ExitStatus compare(const CommandLine& line) {
  const EngineOptions options = engine_options(line);
  Comparison comparison{.model = Model::load(line.text("MODEL")), .subject = options, .baseline = options};
  comparison.baseline.device = line.text("--against", "reference");
  comparison.baseline.precision = Precision::kFp32;

  const Model& model = comparison.model;
  const Graph& graph = model.data()->graph(options.graph);
  const Tensors given = given_inputs(line, graph);
  const Shapes shapes = complete_shapes(line, graph, given);
  const Admission admission = admit(Contract(model, options.graph), shapes, given);

  Tensors actual;
  Tensors expected;
  {
    const Engine subject = open_side(model, comparison.subject);
    const Engine baseline = open_side(model, comparison.baseline);
    if (label(comparison.subject) == label(comparison.baseline)) {
      fail("both sides are {}: change --device, --precision or --against", label(comparison.subject));
    }
    const bool is_half = subject.precision() == Precision::kFp16;
    comparison.tolerance = line.number("--tolerance", is_half ? kFp16Tolerance : kFp32Tolerance, 0, 1e6);
    if (subject.device() == "reference" || baseline.device() == "reference") {
      warn_if_slow(multiply_adds(*model.data(), graph, admission));
    }
    comparison.inputs = complete_inputs(graph, shapes, given);
    actual = subject.run(comparison.inputs);
    expected = baseline.run(comparison.inputs);
  }

  const Findings findings = examine(comparison, graph, actual, expected);
  if (line.has("--json")) {
    print_json(to_json(comparison, findings));
  } else {
    print_text(comparison, findings);
  }
  return findings.parting ? kNo : kDone;
}

Command describe() {
  return {
      .name = "compare",
      .summary = "Check a device and precision against another back end, and find the first node that differs",
      .options = {model_option(),
                  shape_option(),
                  value_option(),
                  input_option(),
                  graph_option(),
                  device_option(),
                  precision_option(),
                  {"--against", "DEVICE", "The baseline, always in fp32: reference (the default, slow), cpu or cuda"},
                  {"--tolerance", "X", "As a share of an output's largest value (default 1e-4, or 1e-2 for fp16)"},
                  threads_option(),
                  json_option()},
      .examples = {"pliant compare yolov3.onnx --shape 1x3x64x64",
                   "pliant compare yolov3.onnx --input picture.npy --precision fp16 --against cpu"},
      .run = compare};
}

const Registration kRegistration{describe};

}  // namespace
}  // namespace pliant::cli
