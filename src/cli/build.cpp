#include <chrono>
#include <filesystem>

#include "base/fail.h"
#include "base/text.h"
#include "cli/inputs.h"
#include "cli/json.h"
#include "cli/options.h"
#include "graph/model_data.h"
#include "ops/trace.h"
#include "pliant/detect.h"

namespace pliant::cli {
namespace {

namespace fs = std::filesystem;

void check_call(const CommandLine& line) {
  for (const char* option : {"--shape", "--value", "--graph", "--device", "--precision", "--keep-fp32"}) {
    if (line.has(option) && !line.has("--tune")) {
      fail("{} is only for --tune: an engine holds every graph, and runs at any shape, device and precision", option);
    }
  }
}

Model load(const CommandLine& line) {
  const Model model = load_with_config(line.text("MODEL"), line.text("--config"));
  return line.has("--labels") ? with_labels(model, read_labels(line.text("--labels"))) : model;
}

/// Lowering also finds the attributes and types that are not supported.
void refuse_unsupported(const ModelData& model) {
  for (const Graph& graph : model.graphs) trace(graph, model.dims, {.lower = true});
}

struct Tuning {
  std::string device;
  std::string precision;
  Shapes shapes;
  /// How many unlike steps were timed.
  int steps = 0;
  double seconds = 0;
};

Tuning tune(const Model& model, const CommandLine& line) {
  const EngineOptions options = engine_options(line);
  const Graph& graph = model.data()->graph(options.graph);
  const JudgedCall call = judge_call(line, Contract(model, options.graph), graph);
  const Engine engine(model, options);
  const auto start = std::chrono::steady_clock::now();
  const int steps = engine.tune(call.shapes, call.values);
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
  return {engine.device(), std::string(precision_name(engine.precision())), call.shapes, steps, taken.count()};
}

std::string in_words(const Tuning& tuning) {
  if (tuning.steps == 0) return fmt::format("the device '{}' has nothing to tune in this model", tuning.device);
  std::vector<std::string> shapes;
  for (const auto& [name, shape] : tuning.shapes) shapes.push_back(name + "=" + to_string(shape));
  return fmt::format("tuned {} step{} for {} on {} in {}, in {:.1f} s; the choices are in this machine's cache",
                     tuning.steps, tuning.steps == 1 ? "" : "s", join(shapes, " "), tuning.device, tuning.precision,
                     tuning.seconds);
}

Json to_json(const Tuning& tuning) {
  return {{"device", tuning.device},
          {"precision", tuning.precision},
          {"shapes", tuning.shapes},
          {"steps", tuning.steps},
          {"seconds", tuning.seconds}};
}

ExitStatus build(const CommandLine& line) {
  check_call(line);
  const Model model = load(line);
  refuse_unsupported(*model.data());
  // Tuning goes first, so that a refused shape or a missing device leaves no file behind.
  const std::optional<Tuning> tuning = line.has("--tune") ? std::optional(tune(model, line)) : std::nullopt;
  const std::string path = line.text("--output");
  model.save(path);

  std::error_code error;
  const uintmax_t bytes = fs::file_size(path, error);
  if (error) return kDone;  // a pipe or a device, perhaps standard output itself
  if (line.has("--json")) {
    const Json tuned = tuning ? to_json(*tuning) : Json();
    print_json({{"file", path}, {"bytes", bytes}, {"graphs", model.graph_names()}, {"tuning", tuned}});
    return kDone;
  }
  const std::vector<std::string> graphs = model.graph_names();
  const std::string size =
      bytes < 1'000'000 ? fmt::format("{} bytes", bytes) : fmt::format("{:.1f} MB", static_cast<double>(bytes) / 1e6);
  fmt::print("wrote {}: {}{}\n", path, size, graphs.size() > 1 ? ", with the graphs " + quoted_list(graphs) : "");
  if (tuning) fmt::print("{}\n", in_words(*tuning));
  return kDone;
}

Command describe() {
  return {.name = "build",
          .summary = "Save a model as one engine file, which runs on any device",
          .options = {model_option(),
                      output_option("The engine to write, such as model.pliant", true),
                      config_option(),
                      labels_option(),
                      {.names = "--tune", .help = "Also time the GPU's kernels at --shape, and cache the fastest"},
                      shape_option(),
                      value_option(),
                      graph_option(),
                      device_option(),
                      precision_option(),
                      keep_fp32_option(),
                      json_option()},
          .examples = {"pliant build facebook/sam-vit-base -o sam.pliant",
                       "pliant build yolo.pth --config yolo.py -o yolo.pliant",
                       "pliant build yolov3.onnx -o yolov3.pliant --tune --shape 1x3x608x608"},
          .run = build};
}

const Registration kRegistration{describe};

}  // namespace
}  // namespace pliant::cli
