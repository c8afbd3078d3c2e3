#include "base/fail.h"
#include "base/text.h"
#include "cli/check_profile.h"
#include "cli/json.h"
#include "cli/options.h"
#include "interop/contract_json.h"
#include "pliant/contract.h"

namespace pliant::cli {
namespace {

void print_acceptance(const Verdict& verdict) {
  fmt::print("ok\n");
  size_t width = 0;
  for (const auto& [name, shape] : verdict.outputs) width = std::max(width, name.size());
  for (const auto& [name, shape] : verdict.outputs) {
    std::vector<std::string> sizes;
    for (const std::optional<int64_t>& size : shape) sizes.push_back(size ? std::to_string(*size) : "?");
    fmt::print("  {:{}}  {}\n", name, width, sizes.empty() ? "scalar" : join(sizes, "x"));
  }
  constexpr size_t kMostChecks = 12;
  const std::vector<std::string>& checks = verdict.runtime_checks;
  for (size_t i = 0; i < std::min(checks.size(), kMostChecks); ++i) fmt::print("only a run can tell: {}\n", checks[i]);
  if (checks.size() > kMostChecks) fmt::print("and {} more, which --json lists\n", checks.size() - kMostChecks);
  for (const std::string& warning : verdict.warnings) fmt::print("warning: {}\n", warning);
}

ExitStatus check(const CommandLine& line) {
  if (has_profile_options(line)) return check_profile(line);
  const Model model = Model::load(model_to_check(line));
  const std::vector<std::string> inputs = input_names(model, line.text("--graph"));
  const Shapes shapes = given_shapes(line, inputs);
  const Values values = given_values(line, inputs);
  const Verdict verdict = Contract(model, line.text("--graph")).check(shapes, values);
  if (line.has("--json")) {
    print_json(interop::verdict_json(verdict));
  } else if (verdict.ok()) {
    print_acceptance(verdict);
  } else {
    // A refusal is this command's result, so it goes to standard output.
    fmt::print("error: {}\n", verdict.refusal);
  }
  return verdict.ok() ? kDone : kNo;
}

Command describe() {
  return with_profile_options(
      {.name = "check",
       .summary = "Say whether a model accepts some shapes; if not, why, and what would work",
       .options = {model_option(), shape_option(), value_option(), graph_option(), json_option()},
       .examples = {"pliant check yolov3.onnx --shape 1x3x608x456",
                    "pliant check decoder.onnx --shape point_coords=1x2x2 --shape point_labels=1x2 "
                    "--value orig_im_size=480,640"},
       .run = check});
}

const Registration kRegistration{describe};

}  // namespace
}  // namespace pliant::cli
