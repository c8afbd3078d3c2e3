#include <algorithm>
#include <cctype>

#include "base/fail.h"
#include "base/half.h"
#include "base/letter_case.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/inputs.h"
#include "cli/json.h"
#include "cli/number_lists.h"
#include "cli/options.h"
#include "tasks/compare/cure.h"

namespace pliant::cli {
namespace {

/// Roughly, on one core of a server.
constexpr double kReferenceMultiplyAddsPerSecond = 1e8;
constexpr double kPatienceSeconds = 10;

struct Outcome {
  Agreement agreement;
  /// Absent if every output agrees.
  std::optional<Parting> parting;
  std::vector<Cure> cures;
};

void warn_if_slow(double multiply_adds) {
  const double seconds = multiply_adds / kReferenceMultiplyAddsPerSecond;
  if (seconds < kPatienceSeconds) return;
  log(LogLevel::kWarning,
      "the reference back end may need {} for these {:.1f} billion multiply-adds; --against cpu or a smaller --shape "
      "is much quicker",
      seconds < 120 ? fmt::format("{:.0f} seconds", seconds) : fmt::format("{:.0f} minutes", seconds / 60),
      multiply_adds / 1e9);
}

/// --against is a device, a precision on the subject's device, or both: "cpu", "fp32", "cpu,fp16".
EngineOptions baseline_options(const CommandLine& line, const EngineOptions& subject) {
  EngineOptions baseline{
      .device = subject.device, .precision = Precision::kFp32, .threads = subject.threads, .graph = subject.graph};
  const std::string text = lower_case(line.text("--against", "reference"));
  const size_t comma = text.find(',');
  if (comma != std::string::npos) {
    baseline.device = trim_blanks(std::string_view(text).substr(0, comma));
    baseline.precision =
        parse_precision(trim_blanks(std::string_view(text).substr(comma + 1)), "--against's precision");
  } else if (text.starts_with("fp") || text.starts_with("bf")) {
    baseline.precision = parse_precision(text, "--against's precision");
  } else {
    baseline.device = text;
  }
  return baseline;
}

std::string label(const EngineOptions& side) {
  const bool keeps = side.precision != Precision::kFp32 && !side.keep_fp32.empty();
  return fmt::format("{} in {}{}", side.device, precision_name(side.precision),
                     keeps ? fmt::format(" (fp32 for {})", quoted_list(side.keep_fp32)) : "");
}

Outcome examine(Comparison& comparison) {
  Outcome outcome{.agreement = comparison.judge(comparison.subject())};
  const OutputDifference* failure = outcome.agreement.first_failure();
  if (failure == nullptr) return outcome;
  log(LogLevel::kInfo, "'{}' differs; looking for the first node that does", failure->name);
  outcome.parting = comparison.first_parting(comparison.subject(), *failure);
  outcome.cures = find_cures(comparison, *outcome.parting);
  return outcome;
}

/// The words to add to a command, or to put in the place of its own.
std::vector<std::string> flags_of(const Cure& cure, const EngineOptions& subject) {
  std::vector<std::string> flags;
  if (cure.precision != subject.precision) flags = {"--precision", std::string(precision_name(cure.precision))};
  for (const std::string& pattern : cure.keep_fp32) flags.insert(flags.end(), {"--keep-fp32", pattern});
  return flags;
}

std::string in_words(const Difference& found) {
  return found.fault.empty() ? fmt::format("off by {:.2g}", found.error) : found.fault;
}

std::string why_no_cure(const Comparison& comparison, const Difference& found) {
  if (found.baseline_has_nan) return "the baseline gives NaN, so look at the model and its inputs";
  if (comparison.baseline().precision != Precision::kFp32)
    return "the baseline is not in fp32, and may be the side that is off";
  return fmt::format("{}, so either the node magnifies rounding or a back end is at fault",
                     comparison.subject().precision == Precision::kFp32 ? "both sides are in fp32"
                                                                        : "--precision fp32 does not mend it");
}

void print_text(const Comparison& comparison, const Outcome& outcome) {
  const EngineOptions& subject = comparison.subject();
  fmt::print("{} against {}, with a tolerance of {:g}\n", label(subject), label(comparison.baseline()),
             outcome.agreement.tolerance);
  for (const OutputDifference& output : outcome.agreement.outputs) {
    fmt::print("  {}  {}: {}\n", output.name, outcome.agreement.agrees(output) ? "agrees" : "DIFFERS",
               in_words(output.difference));
  }
  if (!outcome.parting || outcome.parting->node == nullptr) return;
  const auto& [node, value, found] = *outcome.parting;
  fmt::print("the first node that differs is {} ({})\n  '{}': {}\n", node->name, node->op, value, in_words(found));
  if (subject.precision == Precision::kFp16 && found.largest > kLargestHalf)
    fmt::print("  it reaches {:.3g}, and fp16 ends at {:g}\n", found.largest, kLargestHalf);
  if (outcome.cures.empty()) fmt::print("  {}\n", why_no_cure(comparison, found));
  for (const Cure& cure : outcome.cures) {
    std::vector<std::string> words = flags_of(cure, subject);
    for (std::string& word : words) word = shell_word(word);
    fmt::print("{} mends it: the outputs are then off by {:.2g}\n", join(words, " "), cure.error);
  }
}

Json to_json(const Difference& found) {
  return found.fault.empty() ? Json{{"error", found.error}} : Json{{"error", nullptr}, {"fault", found.fault}};
}

Json to_json(const Comparison& comparison, const Outcome& outcome) {
  Json result = {{"ok", !outcome.parting},
                 {"device", comparison.subject().device},
                 {"precision", precision_name(comparison.subject().precision)},
                 {"against", comparison.baseline().device},
                 {"against_precision", precision_name(comparison.baseline().precision)},
                 {"tolerance", outcome.agreement.tolerance},
                 {"outputs", Json::object()},
                 {"first", nullptr},
                 {"cures", Json::array()}};
  for (const auto& [name, found] : outcome.agreement.outputs) result["outputs"][name] = to_json(found);
  for (const Cure& cure : outcome.cures)
    result["cures"].push_back({{"flags", flags_of(cure, comparison.subject())}, {"error", cure.error}});
  if (!outcome.parting || outcome.parting->node == nullptr) return result;
  const Parting& parting = *outcome.parting;
  result["first"] = {{"node", parting.node->name},
                     {"op", parting.node->op},
                     {"value", parting.value},
                     {"largest", parting.difference.largest}};
  result["first"].update(to_json(parting.difference));
  return result;
}

ExitStatus compare(const CommandLine& line) {
  const EngineOptions options = engine_options(line);
  const EngineOptions baseline = baseline_options(line, options);
  const std::optional<double> tolerance =
      line.has("--tolerance") ? std::optional(line.number("--tolerance", 0, 0, 1e6)) : std::nullopt;
  const Model model = Model::load(line.text("MODEL"));
  const Graph& graph = model.data()->graph(options.graph);
  const Contract contract(model, options.graph);
  const JudgedCall call = judge_call(line, contract, graph);

  Comparison comparison(model, options, baseline, tolerance);
  if (label(comparison.subject()) == label(comparison.baseline()))
    fail("both sides are {}: change --device, --precision or --against", label(comparison.subject()));
  if (comparison.subject().device == "reference" || comparison.baseline().device == "reference")
    warn_if_slow(multiply_adds(*model.data(), graph, contract.details().admit(call.shapes, call.values)));
  comparison.take(complete_inputs(graph, call.shapes, call.given));

  const Outcome outcome = examine(comparison);
  if (line.has("--json")) {
    print_json(to_json(comparison, outcome));
  } else {
    print_text(comparison, outcome);
  }
  return outcome.parting ? kNo : kDone;
}

Command describe() {
  return {
      .name = "compare",
      .summary = "Check a device and precision against another, and find the first node that differs and its cure",
      .options = {model_option(),
                  input_set_option(),
                  shape_option(),
                  value_option(),
                  input_option(),
                  graph_option(),
                  device_option(),
                  precision_option(),
                  keep_fp32_option(),
                  {"--against", "BASELINE",
                   "A device in fp32 (default reference, slow), a precision on --device, or both: cpu,fp16"},
                  {"--tolerance", "X", "As a share of an output's largest value (default 1e-4; fp16 1e-2; bf16 8e-2)"},
                  threads_option(),
                  json_option()},
      .examples = {"pliant compare yolov3.onnx --shape 1x3x64x64",
                   "pliant compare yolov3.onnx --input picture.npy --precision fp16 --against fp32"},
      .run = compare};
}

const Registration kRegistration{describe};

}  // namespace
}  // namespace pliant::cli
