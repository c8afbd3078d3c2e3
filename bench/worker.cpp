// pliant behind the workers' protocol, which bench/README.md describes.
#include <fmt/format.h>

#include <chrono>
#include <fstream>
#include <iostream>
#include <optional>
#include <sstream>

#include "base/fail.h"
#include "cli/timed_run.h"
#include "formats/npy.h"

namespace pliant {
namespace {

void reply(const std::string& json) { std::cout << json << '\n' << std::flush; }

std::vector<std::string> split_at_tabs(const std::string& line) {
  std::vector<std::string> words;
  std::istringstream stream(line);
  for (std::string word; std::getline(stream, word, '\t');) words.push_back(word);
  return words;
}

/// Gets ready for the inputs in one file, and writes the outputs that the timed path gives for them to another.
cli::TimedRun start_run(const Engine& engine, const std::string& inputs_path, const std::string& outputs_path) {
  const Tensors inputs = read_npz(inputs_path);
  Shapes shapes;
  for (const auto& [name, tensor] : inputs) shapes[name] = tensor.shape();
  engine.prepare(shapes);

  cli::TimedRun run(engine, inputs);
  // On a GPU the second call captures a graph, and the third replays it.
  run.repeat(engine.device().starts_with("cuda") ? 3 : 1, 0);
  Tensors outputs;
  for (const auto& [name, tensor] : run.outputs()) outputs[name] = engine.to_host(tensor);
  write_npz(outputs_path, outputs);
  return run;
}

void serve(const std::vector<std::string>& arguments) {
  if (arguments.size() != 5) fail("usage: pliant_worker MODEL GRAPH DEVICE fp32|fp16 THREADS");
  const auto start = std::chrono::steady_clock::now();
  const Engine engine(Model::load(arguments[0]),
                      {.device = arguments[2],
                       .precision = arguments[3] == "fp16" ? Precision::kFp16 : Precision::kFp32,
                       .threads = std::stoi(arguments[4]),
                       .graph = arguments[1]});
  const std::chrono::duration<double> load = std::chrono::steady_clock::now() - start;
  reply(fmt::format(R"({{"load_s": {}}})", load.count()));

  std::optional<cli::TimedRun> run;
  for (std::string request; std::getline(std::cin, request);) {
    const std::vector<std::string> words = split_at_tabs(request);
    const std::string& verb = words.at(0);
    if (verb == "run") {
      run.emplace(start_run(engine, words.at(1), words.at(2)));
      reply("{}");
    } else if (verb == "time" && run) {
      const std::vector<double> times = run->repeat(std::stoi(words.at(1)), std::stod(words.at(2)));
      reply(fmt::format(R"({{"ms": [{}]}})", fmt::join(times, ", ")));
    } else if (verb == "steps" && run) {
      std::ofstream(words.at(1)) << cli::step_table(run->steps());
      reply("{}");
    } else {
      fail("cannot answer '{}' now", verb);
    }
  }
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
