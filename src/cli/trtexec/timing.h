#pragma once

#include "cli/command.h"
#include "pliant/engine.h"

namespace pliant::cli::trtexec {

struct Schedule {
  double warm_up_ms = 0;
  double duration_ms = 0;
  int64_t iterations = 0;
  int64_t streams = 0;
  bool transfers = false;
};

Schedule schedule_of(const CommandLine& flags);

/// One run, in milliseconds. `start` and `end` count from the first run after the warm-up.
struct Query {
  double start = 0;
  double to_device = 0;
  double enqueue = 0;
  double compute = 0;
  double to_host = 0;
  double end = 0;

  double latency() const { return to_device + compute + to_host; }
};

struct Timing {
  int64_t warm_up_queries = 0;
  /// Of all streams, by their start.
  std::vector<Query> queries;
  double wall_ms = 0;
  /// Those of the last run, on the host.
  Tensors outputs;
};

/// `kept_on_host` are the inputs whose values set shapes.
Timing time_queries(const Engine& engine, const Tensors& inputs, const std::vector<std::string>& kept_on_host,
                    const Schedule& schedule);

}  // namespace pliant::cli::trtexec
