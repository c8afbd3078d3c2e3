#include "cli/timed_run.h"

#include <algorithm>
#include <cmath>
#include <fstream>

#include "cli/elapsed.h"

namespace pliant::cli {

TimedRun::TimedRun(const Engine& engine, const Tensors& inputs, const std::vector<std::string>& kept_on_host)
    : context_(engine) {
  for (const auto& [name, tensor] : inputs) {
    inputs_[name] = std::ranges::count(kept_on_host, name) > 0 ? tensor : engine.to_device(tensor);
  }
}

double TimedRun::once() {
  const double milliseconds = context_.time([&] { context_.enqueue(inputs_, outputs_); });
  context_.synchronize();
  return milliseconds;
}

std::vector<double> TimedRun::repeat(int64_t least, double seconds) {
  std::vector<double> times;
  const Clock::time_point start = Clock::now();
  while (std::ssize(times) < least || seconds_since(start) < seconds) times.push_back(once());
  return times;
}

std::vector<StepTime> TimedRun::steps() {
  constexpr int kMostRuns = 9;
  constexpr double kSeconds = 1;
  std::vector<std::vector<StepTime>> runs;
  const Clock::time_point start = Clock::now();
  while (runs.empty() || (runs.size() < kMostRuns && seconds_since(start) < kSeconds)) {
    runs.push_back(context_.profile(inputs_));
  }
  std::vector<StepTime> steps = runs.front();
  for (size_t i = 0; i < steps.size(); ++i) {
    std::vector<double> times;
    for (const std::vector<StepTime>& run : runs) times.push_back(run.at(i).milliseconds);
    steps[i].milliseconds = percentile(times, 0.5);
  }
  return steps;
}

double percentile(std::vector<double> samples, double fraction) {
  std::ranges::sort(samples);
  const auto rank = static_cast<size_t>(std::ceil(fraction * static_cast<double>(samples.size())));
  return samples.at(std::max<size_t>(rank, 1) - 1);
}

size_t peak_resident_bytes() {
  // getrusage would report the parent's peak, if that was higher when it started this program.
  std::ifstream status("/proc/self/status");
  size_t kibibytes = 0;
  for (std::string word; status >> word;) {
    if (word == "VmHWM:") status >> kibibytes;
  }
  return kibibytes * 1024;
}

}  // namespace pliant::cli
