#include <chrono>
#include <filesystem>
#include <optional>
#include <set>

#include "base/fail.h"
#include "cli/inputs.h"
#include "cli/json.h"
#include "cli/options.h"
#include "cli/polygraphy_files.h"
#include "formats/npy.h"
#include "graph/model_data.h"

namespace pliant::cli {
namespace {

namespace fs = std::filesystem;

/// One set of inputs.
struct Job {
  std::string source;             ///< Its file, or empty if the options give all inputs.
  std::string title;              ///< Tells it from the file's other sets.
  std::optional<Tensors> loaded;  ///< Absent for an .npz file, which is read when its turn comes.
  std::string destination;        ///< An .npz file, or empty.
};

/// Each job's destination is only a file's name so far.
std::vector<Job> list_jobs(const CommandLine& line) {
  std::vector<Job> jobs;
  const auto add_iterations = [&](const std::string& source) {
    const std::vector<Tensors> iterations = polygraphy::read_inputs(source);
    const fs::path path(source);
    const std::string stem = (path.has_filename() ? path : path.parent_path()).stem();
    for (size_t i = 0; i < iterations.size(); ++i) {
      jobs.push_back(
          {source, fmt::format("{}, iteration {}", source, i), iterations[i], fmt::format("{}_{}.npz", stem, i)});
    }
  };
  for (const std::string& source : line.all("INPUTS")) {
    if (PolygraphyFiles::is_named_so(source)) {
      add_iterations(source);
    } else {
      jobs.push_back({source, source, std::nullopt, fs::path(source).filename()});
    }
  }
  for (const std::string& source : line.all("--load-inputs")) add_iterations(source);
  return jobs;
}

/// With several sets of inputs, -o is a folder, and each result takes its set's file name.
std::vector<Job> plan_jobs(const CommandLine& line) {
  const std::string output = PolygraphyFiles::is_named_so(line.text("--output")) ? "" : line.text("--output");
  if (output.ends_with(".npy")) fail("-o {} would hold one array; the outputs go by name in an .npz file", output);
  std::vector<Job> jobs = list_jobs(line);
  std::error_code error;
  const bool to_folder =
      !output.empty() && (jobs.size() > 1 || fs::is_directory(output, error) || output.ends_with('/'));
  if (jobs.empty()) {
    if (to_folder) fail("-o {} is a folder; name a file, such as outputs.npz", output);
    return {{.loaded = Tensors(), .destination = output}};
  }

  std::set<std::string> taken;
  for (Job& job : jobs) {
    job.destination = to_folder ? (fs::path(output) / job.destination).string() : output;
    if (fs::equivalent(job.source, job.destination, error)) {
      fail("the outputs would overwrite the inputs in {}", job.source);
    }
    if (to_folder && !taken.insert(job.destination).second) {
      fail("two results would both be written to {}", job.destination);
    }
  }
  if (to_folder) {
    fs::create_directories(output, error);
    if (error) fail("cannot make the folder {}: {}", output, error.message());
  }
  return jobs;
}

void print_result(const Job& job, const Graph& graph, const Tensors& outputs, const PolygraphyFiles& files,
                  const std::vector<std::string>& mismatches) {
  if (!job.title.empty()) fmt::print("{}:\n", job.title);
  for (const Port& port : graph.outputs) {
    const Tensor& tensor = outputs.at(port.name);
    fmt::print("  {}  {} {}\n", port.name, name_of(tensor.type()), to_string(tensor.shape()));
  }
  for (const std::string& mismatch : mismatches) fmt::print("  mismatch: {}\n", mismatch);
  if (files.compares() && mismatches.empty()) fmt::print("  the outputs match the saved ones\n");
  if (!job.destination.empty()) fmt::print("wrote {}\n", job.destination);
}

Json result_as_json(const Job& job, const Graph& graph, const Tensors& outputs, const PolygraphyFiles& files,
                    const std::vector<std::string>& mismatches) {
  Json listed = Json::object();
  for (const Port& port : graph.outputs) {
    const Tensor& tensor = outputs.at(port.name);
    listed[port.name] = {{"type", name_of(tensor.type())}, {"shape", tensor.shape()}};
  }
  const std::string& file = job.destination.empty() ? files.outputs_path() : job.destination;
  Json result = {{"file", file.empty() ? Json() : Json(file)}, {"outputs", listed}};
  if (files.compares()) result["mismatches"] = mismatches;
  return result;
}

ExitStatus run(const CommandLine& line) {
  const EngineOptions options = engine_options(line);
  const Model model = Model::load(line.text("MODEL"));
  const Graph& graph = model.data()->graph(options.graph);
  const Tensors common = given_inputs(line, graph);
  const std::vector<Job> jobs = plan_jobs(line);
  PolygraphyFiles files(line, graph, jobs.size());

  const Engine engine(model, options);
  ExitStatus status = kDone;
  for (const Job& job : jobs) {
    const Tensors inputs = with_input_set(common, job.source, job.loaded);
    const auto start = std::chrono::steady_clock::now();
    const Tensors outputs = engine.run(inputs);
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    if (!job.destination.empty()) write_npz(job.destination, outputs);
    const std::vector<std::string> mismatches = files.add(inputs, outputs, taken.count());
    if (!mismatches.empty()) status = kNo;
    if (line.has("--json")) {
      print_json(result_as_json(job, graph, outputs, files, mismatches));
    } else {
      print_result(job, graph, outputs, files, mismatches);
    }
  }
  for (const std::string& path : files.save()) {
    if (!line.has("--json")) fmt::print("wrote {}\n", path);
  }
  return status;
}

Command describe() {
  Command command{
      .name = "run",
      .summary = "Run a model on arrays from NumPy's or Polygraphy's files",
      .options = {model_option(),
                  {.names = "INPUTS",
                   .help = ".npz files of inputs by name, or Polygraphy's .json; one engine runs each in turn",
                   .repeatable = true},
                  input_option(),
                  value_option(),
                  output_option(
                      "An .npz file for the outputs, a folder if there are several sets, or Polygraphy's .json"),
                  graph_option(),
                  device_option(),
                  precision_option(),
                  keep_fp32_option(),
                  allow_non_finite_option(),
                  threads_option(),
                  json_option()},
      .examples = {"pliant run yolov3.onnx --input picture.npy -o outputs.npz",
                   "pliant run yolov3.onnx small.npz wide.npz tall.npz -o results/",
                   "pliant run yolov3.onnx --load-inputs inputs.json --load-outputs onnxrt.json"},
      .run = run};
  for (Option& option : PolygraphyFiles::options()) command.options.push_back(std::move(option));
  return command;
}

const Registration kRegistration{describe};

}  // namespace
}  // namespace pliant::cli
