#pragma once

#include "pliant/engine.h"

namespace pliant::cli {

/// One call, to be repeated under the device's clock. Its inputs and outputs stay on the device.
class TimedRun {
 public:
  /// The inputs in `kept_on_host` are those whose values set shapes.
  TimedRun(const Engine& engine, const Tensors& inputs, const std::vector<std::string>& kept_on_host = {});

  /// Runs once, and returns the milliseconds taken.
  double once();
  /// Runs at least `least` times, and until `seconds` have passed. Returns each run's milliseconds.
  std::vector<double> repeat(int64_t least, double seconds);
  /// Each step's median time over a few runs in which steps are timed one by one.
  std::vector<StepTime> steps();
  /// The outputs of the latest run, on the device.
  const Tensors& outputs() const { return outputs_; }

 private:
  Tensors inputs_;
  Tensors outputs_;
  Context context_;
};

/// The smallest of `samples` that is no less than that `fraction` of them.
double percentile(std::vector<double> samples, double fraction);

/// The most memory that this process has held so far.
size_t peak_resident_bytes();

}  // namespace pliant::cli
