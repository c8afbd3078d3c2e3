#pragma once

#include <span>
#include <vector>

#include "backends/cuda/device/handles.h"
#include "backends/cuda/executable.h"
#include "backends/cuda/library/libraries.h"

namespace pliant::cuda {

/// For each launch, the earlier ones that it waits for.
using LaunchOrder = std::vector<std::vector<size_t>>;

LaunchOrder one_after_another(size_t launches);
LaunchOrder side_by_side(const CudaBoundPlan& bound, const Schedule& schedule);

/// Launches as one CUDA graph.
struct CapturedGraph {
  LaunchOrder order;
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

  /// The launches must have been started once before, so that the libraries are ready. They are repeated for as long as
  /// `order` lasts.
  CapturedGraph capture(std::span<const ReadyLaunch> launches, const Addresses& addresses, LaunchOrder order);
  /// Points a graph of these launches at other inputs and outputs.
  void redirect(CapturedGraph& graph, std::span<const ReadyLaunch> launches, Addresses addresses);

 private:
  struct alignas(64) ParameterLine {
    char bytes[64];
  };

  /// Only a kernel that follows kernels of ours may start early: a library's call may end with something else.
  void start_one(const ReadyLaunch& ready, bool follows_kernels, Addresses& addresses, CUstream stream);
  CapturedGraph record(std::span<const ReadyLaunch> launches, Addresses addresses, LaunchOrder order);
  /// The result is good until the next call.
  void** write_parameters(const KernelLaunch& kernel, const Addresses& addresses);

  bool dependent_launch_;
  Libraries libraries_;
  Stream capture_stream_;
  std::vector<ParameterLine> parameter_bytes_;
  std::vector<void*> parameters_;
};

}  // namespace pliant::cuda
