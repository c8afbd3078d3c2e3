#include <algorithm>
#include <chrono>
#include <filesystem>

#include "base/fail.h"
#include "base/lines.h"
#include "base/text.h"
#include "cli/exit_status.h"
#include "cli/options.h"
#include "cli/timed_run.h"
#include "cli/trtexec/call.h"
#include "cli/trtexec/flags.h"
#include "cli/trtexec/log.h"
#include "cli/trtexec/report.h"
#include "contract/graph_contract.h"
#include "graph/model_data.h"
#include "interop/engine_settings.h"
#include "runtime/backend.h"

namespace pliant::cli::trtexec {
namespace {

/// A TensorRT engine keeps its precision and profiles, and scripts that load one rely on that. This asset of an engine
/// file holds those flags, one to a line.
constexpr const char* kSavedFlagsAsset = "trtexec_flags";
constexpr std::string_view kPrecisionFlags[] = {"--fp16", "--bf16", "--best", "--precision", "--layerPrecisions"};
constexpr std::string_view kShapeFlags[] = {"--minShapes", "--optShapes", "--maxShapes", "--shapes", "--profile"};

std::string model_path(const CommandLine& flags) {
  if (flags.has("--onnx") == flags.has("--loadEngine")) fail("give the model with either --onnx or --loadEngine");
  return flags.text("--onnx", flags.text("--loadEngine"));
}

void refuse_overwriting(const CommandLine& flags) {
  for (const char* flag : {"--saveEngine", "--exportOutput", "--exportTimes", "--exportProfile", "--exportLayerInfo"}) {
    std::error_code error;
    if (std::filesystem::equivalent(model_path(flags), flags.text(flag), error))
      fail("{} would overwrite the model in {}", flag, model_path(flags));
  }
}

CommandLine saved_flags(const Model& model) {
  const auto asset = model.data()->assets.find(kSavedFlagsAsset);
  if (asset == model.data()->assets.end()) return CommandLine({});
  std::vector<std::string> words;
  for (const std::string_view line : lines_of(asset->second)) {
    if (flag_length({&words.emplace_back(line), 1}) == 0) fail("the engine's saved flags are damaged at '{}'", line);
  }
  return read_flags(words);
}

void save_engine(const CommandLine& flags, const Model& model) {
  std::string kept;
  for (std::span rest(flags.all(kForeignWords)); !rest.empty(); rest = rest.subspan(flag_length(rest))) {
    const std::string name = rest[0].substr(0, rest[0].find('='));
    if (std::ranges::count(kPrecisionFlags, name) + std::ranges::count(kShapeFlags, name) == 0) continue;
    for (const std::string& word : rest.first(flag_length(rest))) {
      const std::string_view joint = &word == rest.data() ? "" : kept.ends_with(name) ? "=" : " ";
      kept += fmt::format("{}{}", joint, trimmed(word));
    }
    kept += '\n';
  }
  const auto data = std::make_shared<ModelData>(*model.data());
  if (!kept.empty()) data->assets[kSavedFlagsAsset] = kept;
  Model(data).save(flags.text("--saveEngine"));
  inform(fmt::format("Saved {}, which is an engine of pliant's: TensorRT cannot read it", flags.text("--saveEngine")));
}

Precision precision_of(const CommandLine& flags, bool on_gpu) {
  if (flags.has("--precision")) return parse_precision(flags.text("--precision"), "--precision");
  const bool allows_fp16 = flags.has("--fp16") || flags.has("--best");
  if (!allows_fp16 && !flags.has("--bf16")) return Precision::kFp32;
  if (on_gpu) return allows_fp16 ? Precision::kFp16 : Precision::kBf16;
  // In trtexec these flags only permit a precision, where it is faster.
  warn(fmt::format("Running in fp32, which is the CPU's fastest; --precision={} rounds as a GPU would",
                   allows_fp16 ? "fp16" : "bf16"));
  return Precision::kFp32;
}

std::vector<std::string> nodes_kept_in_fp32(const CommandLine& flags, const Model& model) {
  std::vector<std::string> patterns;
  for (const auto& [pattern, precision] : named_texts(flags, "--layerPrecisions")) {
    if (precision != "fp32") {
      warn(fmt::format("Ignored {}:{} in --layerPrecisions: nodes can only be kept in fp32", pattern, precision));
    } else if (interop::patterns_that_match(model, {pattern}).empty()) {
      warn(fmt::format("Ignored {}:fp32 in --layerPrecisions: no node has such a name", pattern));
    } else {
      patterns.push_back(pattern);
    }
  }
  return patterns;
}

EngineOptions options_of(const CommandLine& flags, const CommandLine& saved, const Model& model) {
  EngineOptions options = engine_options(flags);
  if (whole_number(options.device)) options.device.insert(0, "cuda:");
  options.device = open_backend(options.device, options.threads)->name();
  const bool is_typed = flags.has("--fp16") || flags.has("--bf16") || flags.has("--best") || flags.has("--precision");
  options.precision = precision_of(is_typed ? flags : saved, options.device.starts_with("cuda"));
  options.keep_fp32 = nodes_kept_in_fp32(flags.has("--layerPrecisions") ? flags : saved, model);
  return options;
}

void describe_run(const Engine& engine, const Graph& graph, const JudgedCall& call, const RunPlan& plan) {
  const bool on_gpu = engine.device().starts_with("cuda");
  inform(fmt::format("Device: {}{}", engine.device(), on_gpu ? "" : " (the lines that say GPU give its times)"));
  inform(fmt::format("Precision: {}", precision_name(engine.precision())));
  for (const Port& input : graph.inputs) {
    inform(fmt::format("Input binding for {} with dimensions {} is created.", input.name,
                       to_string(call.shapes.at(input.name))));
  }
  for (const Port& output : graph.outputs) {
    inform(fmt::format("Output binding for {} with dimensions {} is created.", output.name,
                       to_string(plan.outputs.at(output.name))));
  }
}

void build_and_time(const CommandLine& flags) {
  refuse_overwriting(flags);
  const Schedule schedule = schedule_of(flags);
  const SummaryOptions summary = summary_options(flags);

  const auto start = std::chrono::steady_clock::now();
  const Model model = Model::load(model_path(flags));
  const CommandLine saved = saved_flags(model);
  const EngineOptions options = options_of(flags, saved, model);
  const Graph& graph = model.data()->graph(options.graph);
  const Contract contract(model, options.graph);
  const JudgedCall call = choose_call(flags, saved, contract, graph);
  const Engine engine(model, options);
  const RunPlan plan = engine.prepare(call.shapes, call.values);
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
  inform(fmt::format("Engine {} in {:.6f} sec.", flags.has("--onnx") ? "built" : "loaded", taken.count()));
  if (flags.has("--saveEngine")) save_engine(flags, model);
  describe_run(engine, graph, call, plan);

  const bool infers = !flags.has("--skipInference") && !flags.has("--buildOnly");
  const bool lists_layers = flags.has("--dumpLayerInfo") || flags.has("--exportLayerInfo");
  const bool profiles = infers && (flags.has("--dumpProfile") || flags.has("--exportProfile"));
  if (!infers && !lists_layers) return;
  const Tensors inputs = complete_inputs(graph, call.shapes, call.given);
  const std::vector<std::string>& kept_on_host = contract.details().value_inputs();
  if (infers) {
    const Timing timing = time_queries(engine, inputs, kept_on_host, schedule);
    print_summary(timing, summary);
    report_times(flags, timing);
    report_outputs(flags, graph, timing.outputs);
  }
  if (!lists_layers && !profiles) return;
  const std::vector<StepTime> steps = TimedRun(engine, inputs, kept_on_host).steps();
  if (profiles) report_profile(flags, steps);
  if (lists_layers) report_layers(flags, graph, steps);
}

ExitStatus trtexec(const CommandLine& line) {
  const std::vector<std::string>& words = line.all(kForeignWords);
  const auto announce = [&](std::string_view state) {
    fmt::print("&&&& {} pliant.trtexec [pliant v{}] # pliant trtexec {}\n", state, PLIANT_VERSION, join(words, " "));
  };
  announce("RUNNING");
  inform("This is pliant, not TensorRT. It needs no profile, so the shape flags only choose the shapes to run.");
  ExitStatus status = kDone;
  try {
    build_and_time(read_flags(words));
  } catch (const Error& error) {
    complain(error.what());
    status = status_of(error.kind());
  } catch (...) {
    announce("FAILED");
    throw;
  }
  announce(status == kDone ? "PASSED" : "FAILED");
  return status;
}

Command describe() {
  return {.name = "trtexec",
          .summary = "Build and time a model with trtexec's flags, and print its summary",
          .options = {{"--onnx", "FILE", "The model"},
                      {"--loadEngine", "FILE", "Or an engine of pliant's"},
                      {"--saveEngine", "FILE", "Write one"},
                      {"--shapes", "a:1x3x32x32,...", "The shapes to run; by default those of --optShapes"},
                      {"--loadInputs", "a:FILE,...", "Inputs as raw bytes; by default they are seeded"},
                      {.names = "--fp16", .help = "On a GPU, use fp16; --bf16 and --best work too"},
                      {"--device", "DEVICE", "A GPU's number, or auto (the default), cpu or reference"},
                      {"--warmUp", "MS", "Warm up for this long (default 200)"},
                      {"--duration", "S", "Time runs for this long (default 3)"},
                      {"--iterations", "N", "And time at least this many (default 10)"},
                      {"--infStreams", "N", "Run on this many streams at once"},
                      {.names = "--noDataTransfers", .help = "Leave the copies to and from a GPU out"},
                      {.names = "--skipInference", .help = "Only build"},
                      {"--exportOutput", "FILE.json", "Write the outputs; --dumpOutput prints them"},
                      {"--exportProfile", "FILE.json", "Write each step's time; --dumpProfile prints it"},
                      {"--exportTimes", "FILE.json", "Write each run's times"},
                      {"--precision", "PRECISION", "fp32, fp16 or bf16 on any device, whatever the other flags say"},
                      threads_option(),
                      graph_option()},
          .examples = {"pliant trtexec --onnx=yolov3.onnx --fp16 --shapes=input:1x3x608x608",
                       "pliant trtexec --onnx=yolov3.onnx --saveEngine=yolov3.pliant --skipInference"},
          .run = trtexec,
          .foreign_length = flag_length};
}

const Registration kRegistration{describe};

}  // namespace
}  // namespace pliant::cli::trtexec
