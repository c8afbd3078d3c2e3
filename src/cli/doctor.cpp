#include "cli/json.h"
#include "cli/options.h"

namespace pliant::cli {
namespace {

Json to_json(const BackendReport& report) {
  Json facts = Json::object();
  for (const DeviceFact& fact : report.facts) facts[fact.name] = fact.value;
  return {{"name", report.name},
          {"usable", report.usable},
          {"problem", report.usable ? Json() : Json(report.problem)},
          {"facts", facts}};
}

void print(const BackendReport& report) {
  fmt::print("\n{}: {}\n", report.name, report.usable ? "ready" : "not usable");
  if (!report.usable) fmt::print("  {}\n", report.problem);
  size_t width = 0;
  for (const DeviceFact& fact : report.facts) width = std::max(width, fact.name.size());
  for (const DeviceFact& fact : report.facts) fmt::print("  {:<{}}  {}\n", fact.name, width, fact.value);
}

ExitStatus doctor(const CommandLine& line) {
  const std::vector<BackendReport> reports = survey_backends();
  if (line.has("--json")) {
    Json backends = Json::array();
    for (const BackendReport& report : reports) backends.push_back(to_json(report));
    print_json({{"version", PLIANT_VERSION}, {"backends", backends}});
    return kDone;
  }
  fmt::print("pliant {}\n", PLIANT_VERSION);
  for (const BackendReport& report : reports) print(report);
  return kDone;
}

Command describe() {
  return {.name = "doctor",
          .summary = "Show the devices, libraries and versions that pliant finds",
          .options = {json_option()},
          .examples = {"pliant doctor"},
          .run = doctor};
}

const Registration kRegistration{describe};

}  // namespace
}  // namespace pliant::cli
