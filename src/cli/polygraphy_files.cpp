#include "cli/polygraphy_files.h"

#include <filesystem>

#include "base/fail.h"
#include "base/file.h"
#include "interop/polygraphy/mismatch.h"

namespace pliant::cli {
namespace {

namespace fs = std::filesystem;

constexpr double kDefaultTolerance = 1e-5;
constexpr double kLargestTolerance = 1e30;

bool is_same_file(const std::string& a, const std::string& b) {
  std::error_code error;
  return !a.empty() &&
         (fs::path(a).lexically_normal() == fs::path(b).lexically_normal() || fs::equivalent(a, b, error));
}

std::string outputs_path_in(const CommandLine& line) {
  std::string output = line.text("--output");
  if (!PolygraphyFiles::is_named_so(output)) return line.text("--save-outputs");
  if (line.has("--save-outputs")) fail("-o {} and --save-outputs both name a file for Polygraphy; give one", output);
  return output;
}

}  // namespace

std::vector<Option> PolygraphyFiles::options() {
  return {{.names = "--load-inputs",
           .value = "PATH",
           .help = "Polygraphy's inputs: a .json file, or a folder of them",
           .repeatable = true},
          {.names = "--save-inputs", .value = "FILE.json", .help = "Write the inputs for Polygraphy"},
          {.names = "--save-outputs", .value = "FILE.json", .help = "Write the outputs for Polygraphy"},
          {.names = "--load-outputs", .value = "PATH", .help = "Compare with outputs that Polygraphy saved"},
          {.names = "--atol", .value = "X", .help = "The absolute tolerance for --load-outputs (default 1e-5)"},
          {.names = "--rtol", .value = "X", .help = "The relative tolerance for --load-outputs (default 1e-5)"}};
}

bool PolygraphyFiles::is_named_so(const std::string& path) { return extension_of(path) == "json"; }

PolygraphyFiles::PolygraphyFiles(const CommandLine& line, const Graph& graph, size_t runs)
    : inputs_path_(line.text("--save-inputs")),
      outputs_path_(outputs_path_in(line)),
      atol_(line.number("--atol", kDefaultTolerance, 0, kLargestTolerance)),
      rtol_(line.number("--rtol", kDefaultTolerance, 0, kLargestTolerance)) {
  if (is_same_file(inputs_path_, outputs_path_))
    fail("the inputs and outputs would both be written to {}", inputs_path_);
  for (const char* option : {"MODEL", "INPUTS", "--load-inputs", "--load-outputs"}) {
    for (const std::string& source : line.all(option)) {
      if (is_same_file(inputs_path_, source) || is_same_file(outputs_path_, source)) {
        fail("{} is read by this run, and would be overwritten", source);
      }
    }
  }
  for (const Port& output : graph.outputs) output_names_.push_back(output.name);
  if (!line.has("--load-outputs")) {
    if (line.has("--atol") || line.has("--rtol")) fail("--atol and --rtol are only for --load-outputs");
    return;
  }
  const std::string path = line.text("--load-outputs");
  expected_ = polygraphy::read_outputs(path);
  if (expected_.size() != runs) fail("{} holds the outputs of {} runs, not of {}", path, expected_.size(), runs);
}

std::vector<std::string> PolygraphyFiles::add(const Tensors& inputs, const Tensors& outputs, double seconds) {
  if (!inputs_path_.empty()) inputs_.push_back(inputs);
  if (!outputs_path_.empty()) {
    outputs_.push_back({.seconds = seconds});
    for (const std::string& name : output_names_) outputs_.back().outputs.emplace_back(name, outputs.at(name));
  }
  return compares() ? polygraphy::mismatches(outputs, expected_.at(runs_++), atol_, rtol_) : std::vector<std::string>();
}

std::vector<std::string> PolygraphyFiles::save() const {
  if (!inputs_path_.empty()) polygraphy::write_inputs(inputs_path_, inputs_);
  if (!outputs_path_.empty()) polygraphy::write_outputs(outputs_path_, outputs_);
  std::vector<std::string> written{inputs_path_, outputs_path_};
  std::erase(written, "");
  return written;
}

}  // namespace pliant::cli
