#include "backends/cuda/launcher.h"

#include <algorithm>

#include "backends/cuda/dependencies.h"
#include "base/fail.h"

namespace pliant::cuda {
namespace {

std::vector<CUgraphNode> last_captured_nodes(CUstream stream) {
  CUstreamCaptureStatus status{};
  const CUgraphNode* nodes = nullptr;
  const CUgraphEdgeData* edges = nullptr;
  size_t count = 0;
  check(driver().capture_info(stream, &status, nullptr, nullptr, &nodes, &edges, &count), "capture a graph");
  return {nodes, nodes + count};
}

GraphInstance instantiate(const GraphTemplate& graph) {
  CUgraphExec instance = nullptr;
  check(driver().instantiate_graph(&instance, graph.get(), 0), "instantiate a graph");
  return GraphInstance(instance);
}

}  // namespace

LaunchOrder one_after_another(size_t launches) {
  LaunchOrder order(launches);
  for (size_t i = 1; i < launches; ++i) order[i] = {i - 1};
  return order;
}

LaunchOrder side_by_side(const CudaBoundPlan& bound, const Schedule& schedule) {
  const auto dependencies = find_dependencies(bound.plan(), bound.binding(), schedule.uses_workspace);
  // What to wait for, to wait for a step. One with no launches hands on its own.
  std::vector<std::vector<size_t>> ends(dependencies.size());
  LaunchOrder order;
  for (size_t step = 0; step < ends.size(); ++step) {
    std::vector<size_t>& end = ends[step];
    for (const size_t before : dependencies[step]) end.insert(end.end(), ends[before].begin(), ends[before].end());
    std::ranges::sort(end);
    end.erase(std::unique(end.begin(), end.end()), end.end());
    while (order.size() < schedule.launches.size() && schedule.launches[order.size()].step == step) {
      order.push_back(end);
      end = {order.size() - 1};
    }
  }
  return order;
}

void** Launcher::write_parameters(const KernelLaunch& kernel, const Addresses& addresses) {
  const auto lines_of = [](const Parameter& parameter) { return parameter.bytes() / sizeof(ParameterLine) + 1; };
  size_t lines = 0;
  for (const Parameter& parameter : kernel.parameters) lines += lines_of(parameter);
  parameter_bytes_.assign(lines, {});
  parameters_.clear();
  ParameterLine* place = parameter_bytes_.data();
  for (const Parameter& parameter : kernel.parameters) {
    parameter.write(addresses, place);
    parameters_.push_back(place);
    place += lines_of(parameter);
  }
  return parameters_.data();
}

void Launcher::start_one(const ReadyLaunch& ready, bool follows_kernels, Addresses& addresses, CUstream stream) {
  addresses.next_weights = ready.next_weights;
  if (const auto* call = std::get_if<LibraryCall>(&ready.launch)) {
    libraries_.use_stream(stream);
    call->run(libraries_, addresses);
    return;
  }

  const auto& kernel = std::get<KernelLaunch>(ready.launch);
  std::array<CUlaunchAttribute, 2> attributes{};
  unsigned count = 0;
  if (dependent_launch_ && follows_kernels && kernel.may_start_early) {
    attributes[count].id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
    attributes[count++].value.programmaticStreamSerializationAllowed = 1;
  }
  if (kernel.cluster > 1) {
    attributes[count].id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
    attributes[count++].value.clusterDim = {kernel.cluster, 1, 1};
  }
  const CUlaunchConfig config{kernel.grid[0],
                              kernel.grid[1],
                              kernel.grid[2],
                              kernel.threads,
                              1,
                              1,
                              static_cast<unsigned>(kernel.shared_bytes),
                              stream,
                              attributes.data(),
                              count};
  const CUresult result = driver().launch_kernel(&config, ready.function, write_parameters(kernel, addresses), nullptr);
  if (result != CUDA_SUCCESS) check(result, fmt::format("launch {} for step {}", kernel.name, ready.step));
}

void Launcher::start(std::span<const ReadyLaunch> launches, Addresses addresses, CUstream stream) {
  bool follows_kernel = false;
  for (const ReadyLaunch& ready : launches) {
    start_one(ready, follows_kernel, addresses, stream);
    follows_kernel = ready.function != nullptr;
  }
}

CapturedGraph Launcher::record(std::span<const ReadyLaunch> launches, Addresses addresses, LaunchOrder order) {
  if (!capture_stream_) capture_stream_ = make_stream(CU_STREAM_NON_BLOCKING);
  CUstream stream = capture_stream_.get();
  CapturedGraph captured{std::move(order)};
  const auto finish = [&] {
    CUgraph graph = nullptr;
    const CUresult result = driver().end_capture(stream, &graph);
    captured.graph.reset(graph);
    return result;
  };

  // Relaxed, so that other threads may go on allocating and waiting.
  check(driver().begin_capture(stream, CU_STREAM_CAPTURE_MODE_RELAXED), "capture a graph");
  try {
    std::vector<std::vector<CUgraphNode>> ends;
    for (const std::vector<size_t>& earlier : captured.order) {
      std::vector<CUgraphNode> awaited;
      bool follows_kernels = !earlier.empty();
      for (const size_t before : earlier) {
        awaited.insert(awaited.end(), ends[before].begin(), ends[before].end());
        follows_kernels = follows_kernels && launches[before % launches.size()].function != nullptr;
      }
      check(driver().set_capture_dependencies(stream, awaited.data(), nullptr, awaited.size(),
                                              CU_STREAM_SET_CAPTURE_DEPENDENCIES),
            "capture a graph");
      const size_t number = ends.size() % launches.size();
      const ReadyLaunch& ready = launches[number];
      start_one(ready, follows_kernels, addresses, stream);
      ends.push_back(last_captured_nodes(stream));
      if (ready.at_edge && ready.function == nullptr) captured.library_at_edge = true;
      if (ready.at_edge && ready.function != nullptr) captured.edge_nodes.emplace_back(number, ends.back().at(0));
    }
    // A capture must end with all its branches joined.
    std::vector<bool> followed(ends.size(), false);
    for (const std::vector<size_t>& earlier : captured.order) {
      for (const size_t before : earlier) followed[before] = true;
    }
    std::vector<CUgraphNode> leaves;
    for (size_t i = 0; i < ends.size(); ++i) {
      if (!followed[i]) leaves.insert(leaves.end(), ends[i].begin(), ends[i].end());
    }
    check(driver().set_capture_dependencies(stream, leaves.data(), nullptr, leaves.size(),
                                            CU_STREAM_SET_CAPTURE_DEPENDENCIES),
          "capture a graph");
  } catch (...) {
    finish();
    throw;
  }
  check(finish(), "capture a graph");
  return captured;
}

CapturedGraph Launcher::capture(std::span<const ReadyLaunch> launches, const Addresses& addresses, LaunchOrder order) {
  CapturedGraph captured = record(launches, addresses, std::move(order));
  captured.instance = instantiate(captured.graph);
  return captured;
}

void Launcher::redirect(CapturedGraph& graph, std::span<const ReadyLaunch> launches, Addresses addresses) {
  if (graph.library_at_edge) {
    const CapturedGraph fresh = record(launches, addresses, graph.order);
    CUgraphExecUpdateResultInfo why{};
    if (driver().update_graph(graph.instance.get(), fresh.graph.get(), &why) != CUDA_SUCCESS) {
      graph.instance = instantiate(fresh.graph);
    }
    return;
  }
  for (const auto& [number, node] : graph.edge_nodes) {
    const ReadyLaunch& ready = launches[number];
    const auto& kernel = std::get<KernelLaunch>(ready.launch);
    addresses.next_weights = ready.next_weights;
    const CUDA_KERNEL_NODE_PARAMS parameters{ready.function,
                                             kernel.grid[0],
                                             kernel.grid[1],
                                             kernel.grid[2],
                                             kernel.threads,
                                             1,
                                             1,
                                             static_cast<unsigned>(kernel.shared_bytes),
                                             write_parameters(kernel, addresses)};
    check(driver().update_kernel_node(graph.instance.get(), node, &parameters), "give a graph new addresses");
  }
}

}  // namespace pliant::cuda
