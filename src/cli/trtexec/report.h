#pragma once

#include "cli/trtexec/timing.h"
#include "graph/graph.h"

// What trtexec prints and exports, in its layout, which scripts read.
namespace pliant::cli::trtexec {

struct SummaryOptions {
  int64_t runs_averaged = 0;
  std::vector<double> percentiles;
};

SummaryOptions summary_options(const CommandLine& flags);
void print_summary(const Timing& timing, const SummaryOptions& options);

/// Each of these does what its --dump and --export flags ask for.
void report_times(const CommandLine& flags, const Timing& timing);
void report_outputs(const CommandLine& flags, const Graph& graph, const Tensors& outputs);
void report_profile(const CommandLine& flags, const std::vector<StepTime>& steps);
void report_layers(const CommandLine& flags, const Graph& graph, const std::vector<StepTime>& steps);

}  // namespace pliant::cli::trtexec
