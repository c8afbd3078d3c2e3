#include "cli/options.h"

#include <algorithm>

#include "base/fail.h"
#include "base/file.h"
#include "base/letter_case.h"
#include "base/text.h"
#include "cli/number_lists.h"
#include "graph/model_data.h"

namespace pliant::cli {
namespace {

constexpr int kMostThreads = 4096;

bool contains(const std::vector<std::string>& names, std::string_view name) {
  return std::ranges::find(names, name) != names.end();
}

/// Splits NAME=TEXT, or trtexec's NAME:TEXT. Both a name and a path may hold those signs, so the longest name of an
/// input wins.
std::pair<std::string, std::string> split_assignment(const std::string& option, const std::string& word,
                                                     const std::vector<std::string>& inputs) {
  for (size_t at = word.find_last_of("=:"); at != std::string::npos && at > 0; at = word.find_last_of("=:", at - 1)) {
    const std::string_view name = std::string_view(word).substr(0, at);
    for (const std::string_view spelling : {name, trim_blanks(name)}) {
      if (contains(inputs, spelling)) return {std::string(spelling), word.substr(at + 1)};
    }
  }
  if (inputs.empty()) fail("{} {}: this model has no inputs", option, word);
  const bool has_equals = word.find('=') != std::string::npos;
  const size_t sign = word.rfind(has_equals ? '=' : ':');
  const std::string name = word.substr(0, sign);
  // A colon may be part of a path, so it ends a name only if that is nearly an input's.
  if (has_equals || (sign != std::string::npos && !path_exists(word) && !suggestion(name, inputs).empty())) {
    fail("{} {}: the model has no input '{}', only {}{}", option, word, name, quoted_list(inputs),
         suggestion(name, inputs));
  }
  if (inputs.size() > 1) {
    fail("{0} {1}: say which input, as in {0} {2}={1}; the model has {3}", option, word, inputs[0],
         quoted_list(inputs));
  }
  return {inputs[0], word};
}

}  // namespace

Option model_option() {
  return {.names = "MODEL",
          .help = "An ONNX file, a .pliant engine, a checkpoint or its folder, or a Hugging Face id",
          .required = true};
}

Option graph_option() { return {"--graph", "NAME", "Which graph, where the model has several, such as encoder"}; }

Option shape_option() {
  return {.names = "--shape",
          .value = "[NAME=]1x3x608x456",
          .help = "An input's shape; repeat it for each input",
          .repeatable = true};
}

Option value_option() {
  return {.names = "--value",
          .value = "[NAME=]48,64",
          .help = "The values of a small input that sets a shape; repeatable",
          .repeatable = true};
}

Option device_option() { return {"--device", "DEVICE", "auto (the default), cpu, cuda, cuda:N or reference"}; }

Option precision_option() {
  return {"--precision", "PRECISION", "fp32, fp16, bf16, or auto (the default): fp16 on CUDA and fp32 elsewhere"};
}

Option keep_fp32_option() {
  return {.names = "--keep-fp32",
          .value = "PATTERN",
          .help = "In fp16 and bf16, keep these nodes in fp32; * and ? are wildcards; repeatable",
          .repeatable = true};
}

Option allow_non_finite_option() {
  return {.names = "--allow-non-finite", .help = "In fp16 and bf16, let NaN and infinite results through"};
}

Option threads_option() { return {"--threads", "N", "CPU threads; by default, all that the process may use"}; }

Option config_option() {
  return {"--config", "FILE", "A detector's config: darknet's .cfg, or mmdetection's .py or its dump as .json"};
}

Option labels_option() {
  return {"--labels", "FILE", "A detector's class names: one to a line, JSON or YAML; or 'coco' or 'coco91'"};
}

Option json_option() { return {.names = "--json", .help = "Print the result as JSON"}; }

Option output_option(std::string help, bool required) { return {"-o,--output", "PATH", std::move(help), required}; }

EngineOptions engine_options(const CommandLine& line) {
  return {.device = lower_case(line.text("--device", "auto")),
          .precision = parse_precision(line.text("--precision", "auto"), "--precision"),
          .threads = static_cast<int>(line.integer("--threads", 0, 0, kMostThreads)),
          .graph = line.text("--graph"),
          .keep_fp32 = line.all("--keep-fp32"),
          .allow_non_finite = line.has("--allow-non-finite")};
}

std::string path_given(const CommandLine& line, const std::string& option) {
  if (line.has(option) && line.text(option).empty()) fail("{} is empty, and needs a path", option);
  return line.text(option);
}

std::vector<std::string> input_names(const Model& model, const std::string& graph) {
  return input_names(model.data()->graph(graph));
}

std::vector<std::string> input_names(const Graph& graph) {
  std::vector<std::string> names;
  for (const Port& input : graph.inputs) names.push_back(input.name);
  return names;
}

std::map<std::string, std::string> by_input(const CommandLine& line, const std::string& option,
                                            const std::vector<std::string>& inputs) {
  std::map<std::string, std::string> texts;
  for (const std::string& word : line.all(option)) {
    const auto [name, text] = split_assignment(option, word, inputs);
    if (!texts.emplace(name, text).second) fail("{} is given twice for '{}'", option, name);
  }
  return texts;
}

Shapes given_shapes(const CommandLine& line, const std::vector<std::string>& inputs) {
  Shapes shapes;
  for (const auto& [name, text] : by_input(line, "--shape", inputs)) shapes[name] = parse_shape(text);
  return shapes;
}

std::map<std::string, std::vector<double>> given_values(const CommandLine& line,
                                                        const std::vector<std::string>& inputs) {
  std::map<std::string, std::vector<double>> values;
  for (const auto& [name, text] : by_input(line, "--value", inputs)) values[name] = parse_values(text);
  return values;
}

}  // namespace pliant::cli
