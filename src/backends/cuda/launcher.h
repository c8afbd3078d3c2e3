#pragma once

#include <span>
#include <vector>

#include "backends/cuda/device/handles.h"
#include "backends/cuda/executable.h"
#include "backends/cuda/library/libraries.h"

namespace pliant::cuda {

/// Launches as one CUDA graph.
struct CapturedGraph {
  GraphTemplate graph;
  GraphInstance instance;
  /// The kernels at the edge, by their number among the launches.
  std::vector<std::pair<size_t, CUgraphNode>> edge_nodes;
  /// A library's nodes cannot be given new addresses.
  bool library_at_edge = false;
};

/// Starts launches, one by one or as graphs. Use it inside a Device::Scope.
class Launcher {
 public:
  explicit Launcher(bool dependent_launch) : dependent_launch_(dependent_launch) {}

  void start(std::span<const ReadyLaunch> launches, Addresses addresses, CUstream stream);

  /// The launches, `repeats` times over. They must have been started once before, so that the libraries are ready.
  CapturedGraph capture(std::span<const ReadyLaunch> launches, const Addresses& addresses, int repeats = 1);
  /// Points a graph of these launches at other inputs and outputs.
  void redirect(CapturedGraph& graph, std::span<const ReadyLaunch> launches, Addresses addresses);

 private:
  struct alignas(64) ParameterLine {
    char bytes[64];
  };

  /// `previous` is the launch just before it on the stream, if any.
  void start_one(const ReadyLaunch& ready, const ReadyLaunch* previous, Addresses& addresses, CUstream stream);
  CapturedGraph record(std::span<const ReadyLaunch> launches, Addresses addresses, int repeats);
  /// The result is good until the next call.
  void** write_parameters(const KernelLaunch& kernel, const Addresses& addresses);

  bool dependent_launch_;
  Libraries libraries_;
  Stream capture_stream_;
  std::vector<ParameterLine> parameter_bytes_;
  std::vector<void*> parameters_;
};

}  // namespace pliant::cuda
