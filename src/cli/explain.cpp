#include "interop/log/explain.h"

#include <unistd.h>

#include <utility>

#include "base/fail.h"
#include "base/file.h"
#include "base/text.h"
#include "cli/json.h"
#include "cli/options.h"
#include "formats/identify.h"

namespace pliant::cli {
namespace {

using interop::Explanation;
using interop::Finding;

constexpr size_t kTextWidth = 100;
constexpr std::string_view kIndent = "         ";

std::string read_log(const std::string& source) {
  if (source == "-") {
    if (isatty(STDIN_FILENO) != 0) fmt::print(stderr, "Paste the log, then press Ctrl-D.\n");
    return read_text("/dev/stdin");
  }
  const bool is_message = !path_exists(source) && source.find(' ') != std::string::npos &&
                          extension_of(source) != "log" && extension_of(source) != "txt";
  if (extension_of(source) == "onnx" && !is_message)
    fail("{} is a model; give the log first, as in 'pliant explain LOG --model {}'", source, source);
  if (is_message) return source;
  std::string text = read_text(source);
  // A saved web page may well quote a log.
  if (identify(text) != FileKind::kHtml) refuse_stand_in(source, text, "a log");
  return text;
}

std::string_view kind_of(const Finding& finding) {
  constexpr std::string_view kKinds[] = {"error", "after-effect", "warning"};
  return kKinds[static_cast<size_t>(finding.severity)];
}

void print_wrapped(std::string_view label, std::string_view text) {
  std::string line = fmt::format("  {:{}}", label, kIndent.size() - 2);
  for (const std::string_view word : split(text, ' ')) {
    if (line.size() > kIndent.size() && line.size() + word.size() >= kTextWidth)
      fmt::print("{}\n", std::exchange(line, kIndent));
    line.append(line.size() > kIndent.size() ? " " : "").append(word);
  }
  fmt::print("{}\n", line);
}

void print_text(const Explanation& explanation) {
  const auto& unknown = explanation.unknown_error;
  if (explanation.findings.empty()) {
    fmt::print("not recognised: pliant knows none of the errors in this log\n");
    if (unknown) fmt::print("  the first is on line {}: {}\n", unknown->number, unknown->text);
    return;
  }
  for (const Finding& finding : explanation.findings) {
    fmt::print("{}{}, line {}\n", &finding == explanation.findings.data() ? "" : "\n", kind_of(finding), finding.line);
    print_wrapped("cause:", finding.cause);
    std::string_view label = "model:";
    for (const std::string_view line : split(finding.evidence, '\n')) {
      if (!line.empty()) fmt::print("  {:{}}{}\n", std::exchange(label, ""), kIndent.size() - 2, line);
    }
    print_wrapped("fix:", finding.fix);
  }
  if (unknown)
    fmt::print("\nnote: line {} has an earlier error that pliant does not know: {}\n", unknown->number, unknown->text);
}

Json explanation_json(const Explanation& explanation) {
  Json json{{"recognised", !explanation.findings.empty()}, {"findings", Json::array()}};
  for (const Finding& finding : explanation.findings) {
    const std::string cause = finding.cause + (finding.evidence.empty() ? "" : "\n" + finding.evidence);
    Json& entry = json["findings"].emplace_back(
        Json{{"kind", kind_of(finding)}, {"line", finding.line}, {"cause", cause}, {"fix", finding.fix}});
    if (!finding.node.empty()) entry["node"] = finding.node;
  }
  if (const auto& unknown = explanation.unknown_error)
    json["unknown_error"] = {{"line", unknown->number}, {"text", unknown->text}};
  return json;
}

ExitStatus explain(const CommandLine& line) {
  if (!line.has("--model") && (line.has("--shape") || line.has("--value"))) fail("--shape and --value need --model");
  const std::optional<Model> model =
      line.has("--model") ? std::optional(Model::load(line.text("--model"))) : std::nullopt;
  const interop::LogText log(read_log(line.text("LOG", "-")));
  if (log.is_empty()) fail("the log is empty; most tools write their errors to standard error, so pipe them with 2>&1");
  Explanation explanation = interop::explain(log);
  if (model) {
    const std::vector<std::string> inputs = input_names(*model, line.text("--graph"));
    interop::find_in_model(explanation, log, *model, line.text("--graph"), given_shapes(line, inputs),
                           given_values(line, inputs));
  }
  line.has("--json") ? print_json(explanation_json(explanation)) : print_text(explanation);
  return explanation.findings.empty() ? kNo : kDone;
}

Command describe() {
  Option shape = shape_option();
  shape.help = "An input's shape in the call that failed, if you know it; repeatable";
  return {
      .name = "explain",
      .summary = "Say what an error of TensorRT, Triton or ONNX Runtime means, and how to mend it",
      .options = {{.names = "LOG", .help = "A log file, or the message itself in quotes; by default standard input"},
                  {"--model", "MODEL", "The model that gave the log, to find the node and the numbers"},
                  shape,
                  value_option(),
                  graph_option(),
                  json_option()},
      .examples = {"pliant explain server.log --model yolov3.onnx", "trtexec --onnx=model.onnx 2>&1 | pliant explain"},
      .run = explain};
}

const Registration kRegistration{describe};

}  // namespace
}  // namespace pliant::cli
