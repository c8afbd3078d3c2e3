// pliant behind the workers' protocol, which bench/README.md describes.
#include <fmt/format.h>

#include <chrono>
#include <fstream>
#include <iostream>
#include <optional>
#include <sstream>

#include "base/fail.h"
#include "cli/step_report.h"
#include "cli/timed_run.h"
#include "formats/npy.h"
#include "measures.h"

namespace pliant {
namespace {

void reply(const std::string& json) { std::cout << json << '\n' << std::flush; }

std::vector<std::string> split_at_tabs(const std::string& line) {
  std::vector<std::string> words;
  std::istringstream stream(line);
  for (std::string word; std::getline(stream, word, '\t');) words.push_back(word);
  return words;
}

class Worker {
 public:
  Worker(const std::string& source, EngineOptions options)
      : model_(Model::load(source)), options_(std::move(options)), engine_(model_, options_) {}

  std::string answer(const std::vector<std::string>& words) {
    const std::string& verb = words.at(0);
    if (verb == "stream") return times(stream(engine_, model_, words.at(1)));
    if (verb == "prepare") return times({prepare(read_npz(words.at(1)))});
    if (verb == "run") {
      start_run(words.at(1), words.at(2));
    } else if (verb == "time" && run_) {
      return times(run_->repeat(std::stoi(words.at(1)), std::stod(words.at(2))));
    } else if (verb == "memory" && run_) {
      return memory_report(model_, options_, shapes_);
    } else if (verb == "tune" && run_) {
      engine_.tune(shapes_);
    } else if (verb == "steps" && run_) {
      std::ofstream(words.at(1)) << cli::step_table(run_->steps());
    } else {
      fail("cannot answer '{}' now", verb);
    }
    return "{}";
  }

 private:
  static std::string times(const std::vector<double>& milliseconds) {
    return fmt::format(R"({{"ms": [{}]}})", fmt::join(milliseconds, ", "));
  }

  /// Returns the milliseconds taken.
  double prepare(const Tensors& inputs) {
    for (const auto& [name, tensor] : inputs) shapes_[name] = tensor.shape();
    const auto start = std::chrono::steady_clock::now();
    engine_.prepare(shapes_);
    return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
  }

  /// Gets ready for the inputs in one file, and writes the outputs that the timed path gives for them to another.
  void start_run(const std::string& inputs_path, const std::string& outputs_path) {
    const Tensors inputs = read_npz(inputs_path);
    prepare(inputs);
    run_.emplace(engine_, inputs);
    // On a GPU the second call captures a graph, and the third replays it.
    run_->repeat(engine_.device().starts_with("cuda") ? 3 : 1, 0);
    Tensors outputs;
    for (const auto& [name, tensor] : run_->outputs()) outputs[name] = engine_.to_host(tensor);
    write_npz(outputs_path, outputs);
  }

  Model model_;
  EngineOptions options_;
  Engine engine_;
  Shapes shapes_;
  std::optional<cli::TimedRun> run_;
};

void serve(const std::vector<std::string>& arguments) {
  if (arguments.size() != 5) fail("usage: pliant_worker MODEL GRAPH DEVICE fp32|fp16 THREADS");
  const auto start = std::chrono::steady_clock::now();
  Worker worker(arguments[0], {.device = arguments[2],
                               .precision = arguments[3] == "fp16" ? Precision::kFp16 : Precision::kFp32,
                               .threads = std::stoi(arguments[4]),
                               .graph = arguments[1]});
  const std::chrono::duration<double> load = std::chrono::steady_clock::now() - start;
  reply(fmt::format(R"({{"load_s": {}}})", load.count()));
  for (std::string request; std::getline(std::cin, request);) reply(worker.answer(split_at_tabs(request)));
}

}  // namespace
}  // namespace pliant

int main(int argc, char** argv) {
  try {
    pliant::serve({argv + 1, argv + argc});
    return 0;
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << '\n';
    return 1;
  }
}
