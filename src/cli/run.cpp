#include <filesystem>
#include <set>

#include "base/fail.h"
#include "cli/inputs.h"
#include "cli/json.h"
#include "cli/options.h"
#include "formats/npy.h"
#include "graph/model_data.h"

namespace pliant::cli {
namespace {

namespace fs = std::filesystem;

struct Job {
  std::string source;       ///< An .npz file of inputs, or empty.
  std::string destination;  ///< Empty if the outputs are only listed.
};

/// With several sets of inputs, -o is a folder, and each result takes its set's file name.
std::vector<Job> plan_jobs(const CommandLine& line) {
  const std::vector<std::string>& sources = line.all("INPUTS");
  const std::string output = line.text("--output");
  if (output.ends_with(".npy")) fail("-o {} would hold one array; the outputs go by name in an .npz file", output);
  std::error_code error;
  const bool to_folder =
      !output.empty() && (sources.size() > 1 || fs::is_directory(output, error) || output.ends_with('/'));
  if (sources.empty()) {
    if (to_folder) fail("-o {} is a folder; name a file, such as outputs.npz", output);
    return {{"", output}};
  }

  std::vector<Job> jobs;
  std::set<std::string> taken;
  for (const std::string& source : sources) {
    const std::string destination = to_folder ? (fs::path(output) / fs::path(source).filename()).string() : output;
    if (fs::equivalent(source, destination, error)) fail("the outputs would overwrite the inputs in {}", source);
    if (to_folder && !taken.insert(destination).second) fail("two results would both be written to {}", destination);
    jobs.push_back({source, destination});
  }
  if (to_folder) {
    fs::create_directories(output, error);
    if (error) fail("cannot make the folder {}: {}", output, error.message());
  }
  return jobs;
}

Tensors read_inputs(const Job& job, Tensors common) {
  if (job.source.empty()) return common;
  if (job.source.ends_with(".npy")) fail("{0} holds one array; pass it as --input [NAME=]{0}", job.source);
  for (auto& [name, tensor] : read_npz(job.source)) {
    if (!common.emplace(name, std::move(tensor)).second) fail("'{}' is in {} and in an option too", name, job.source);
  }
  return common;
}

void report(const Job& job, const Graph& graph, const Tensors& outputs, bool as_json) {
  Json listed = Json::object();
  if (!as_json && !job.source.empty()) fmt::print("{}:\n", job.source);
  for (const Port& port : graph.outputs) {
    const Tensor& tensor = outputs.at(port.name);
    listed[port.name] = {{"type", name_of(tensor.type())}, {"shape", tensor.shape()}};
    if (!as_json) fmt::print("  {}  {} {}\n", port.name, name_of(tensor.type()), to_string(tensor.shape()));
  }
  const Json file = job.destination.empty() ? Json() : Json(job.destination);
  if (as_json) print_json({{"file", file}, {"outputs", listed}});
  if (!as_json && !job.destination.empty()) fmt::print("wrote {}\n", job.destination);
}

ExitStatus run(const CommandLine& line) {
  const EngineOptions options = engine_options(line);
  const Model model = Model::load(line.text("MODEL"));
  const Graph& graph = model.data()->graph(options.graph);
  const Tensors common = given_inputs(line, graph);
  const std::vector<Job> jobs = plan_jobs(line);

  const Engine engine(model, options);
  for (const Job& job : jobs) {
    const Tensors outputs = engine.run(read_inputs(job, common));
    if (!job.destination.empty()) write_npz(job.destination, outputs);
    report(job, graph, outputs, line.has("--json"));
  }
  return kDone;
}

Command describe() {
  return {.name = "run",
          .summary = "Run a model on arrays from NumPy files",
          .options = {model_option(),
                      {.names = "INPUTS",
                       .help = ".npz files of inputs by name; one engine runs each in turn",
                       .repeatable = true},
                      input_option(),
                      value_option(),
                      output_option("An .npz file for the outputs, or a folder if there are several INPUTS"),
                      graph_option(),
                      device_option(),
                      precision_option(),
                      keep_fp32_option(),
                      allow_non_finite_option(),
                      threads_option(),
                      json_option()},
          .examples = {"pliant run yolov3.onnx --input images=picture.npy -o outputs.npz",
                       "pliant run yolov3.onnx small.npz wide.npz tall.npz -o results/"},
          .run = run};
}

const Registration kRegistration{describe};

}  // namespace
}  // namespace pliant::cli
