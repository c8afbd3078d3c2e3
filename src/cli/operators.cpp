#include <algorithm>

#include "cli/json.h"
#include "cli/options.h"
#include "ops/registry.h"

namespace pliant::cli {
namespace {

ExitStatus list_operators(const CommandLine& line) {
  std::vector<std::string> names{"Constant"};  // which the reader turns into a weight
  for (const auto& [name, definition] : operators()) {
    if (!name.starts_with("pliant::")) names.push_back(name);
  }
  std::ranges::sort(names);
  if (line.has("--json")) {
    print_json({{"opsets", {kOldestOpset, kNewestOpset}}, {"operators", names}});
    return kDone;
  }
  for (const std::string& name : names) fmt::print("{}\n", name);
  return kDone;
}

Command describe() {
  return {.name = "operators",
          .summary = "List the operators that pliant runs",
          .options = {json_option()},
          .examples = {"pliant operators"},
          .run = list_operators};
}

const Registration kRegistration{describe};

}  // namespace
}  // namespace pliant::cli
