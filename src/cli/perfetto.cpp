#include "cli/perfetto.h"

namespace pliant::cli {

Json trace_of(const std::vector<StepTime>& steps, const std::string& model, const std::string& track) {
  const auto label = [](const char* kind, const std::string& name) {
    return Json{{"name", kind}, {"ph", "M"}, {"pid", 1}, {"tid", 1}, {"args", {{"name", name}}}};
  };
  Json events = {label("process_name", model), label("thread_name", track)};
  // The format counts microseconds. Whole nanoseconds keep each slice from overlapping the next.
  int64_t nanoseconds = 0;
  for (const StepTime& step : steps) {
    const auto length = static_cast<int64_t>(step.milliseconds * 1e6);
    events.push_back({{"name", step.node},
                      {"cat", step.description.substr(0, step.description.find(' '))},
                      {"ph", "X"},
                      {"pid", 1},
                      {"tid", 1},
                      {"ts", static_cast<double>(nanoseconds) / 1e3},
                      {"dur", static_cast<double>(length) / 1e3},
                      {"args", {{"work", step.description}, {"nodes", step.nodes}}}});
    nanoseconds += length;
  }
  return {{"traceEvents", events}, {"displayTimeUnit", "ms"}};
}

}  // namespace pliant::cli
