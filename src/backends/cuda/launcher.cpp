#include "backends/cuda/launcher.h"

#include "base/fail.h"

namespace pliant::cuda {
namespace {

CUgraphNode last_captured_node(CUstream stream) {
  CUstreamCaptureStatus status{};
  const CUgraphNode* nodes = nullptr;
  const CUgraphEdgeData* edges = nullptr;
  size_t count = 0;
  check(driver().capture_info(stream, &status, nullptr, nullptr, &nodes, &edges, &count), "capture a graph");
  if (count != 1) fail_internal("a captured launch left {} nodes to depend on", count);
  return nodes[0];
}

GraphInstance instantiate(const GraphTemplate& graph) {
  CUgraphExec instance = nullptr;
  check(driver().instantiate_graph(&instance, graph.get(), 0), "instantiate a graph");
  return GraphInstance(instance);
}

}  // namespace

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

void Launcher::start_one(const ReadyLaunch& ready, const ReadyLaunch* previous, Addresses& addresses, CUstream stream) {
  addresses.next_weights = ready.next_weights;
  if (const auto* call = std::get_if<LibraryCall>(&ready.launch)) {
    libraries_.use_stream(stream);
    call->run(libraries_, addresses);
    return;
  }

  const auto& kernel = std::get<KernelLaunch>(ready.launch);
  std::array<CUlaunchAttribute, 2> attributes{};
  unsigned count = 0;
  // A library's call may end with something that is not a kernel.
  if (dependent_launch_ && previous != nullptr && previous->function != nullptr) {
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
  const ReadyLaunch* previous = nullptr;
  for (const ReadyLaunch& ready : launches) {
    start_one(ready, previous, addresses, stream);
    previous = &ready;
  }
}

CapturedGraph Launcher::record(std::span<const ReadyLaunch> launches, Addresses addresses, int repeats) {
  if (!capture_stream_) capture_stream_ = make_stream(CU_STREAM_NON_BLOCKING);
  CUstream stream = capture_stream_.get();
  CapturedGraph captured;
  const auto finish = [&] {
    CUgraph graph = nullptr;
    const CUresult result = driver().end_capture(stream, &graph);
    captured.graph.reset(graph);
    return result;
  };

  // Relaxed, so that other threads may go on allocating and waiting.
  check(driver().begin_capture(stream, CU_STREAM_CAPTURE_MODE_RELAXED), "capture a graph");
  try {
    const ReadyLaunch* previous = nullptr;
    for (size_t i = 0; i < launches.size() * static_cast<size_t>(repeats); ++i) {
      const size_t number = i % launches.size();
      const ReadyLaunch& ready = launches[number];
      start_one(ready, previous, addresses, stream);
      previous = &ready;
      if (ready.at_edge && ready.function == nullptr) captured.library_at_edge = true;
      if (ready.at_edge && ready.function != nullptr)
        captured.edge_nodes.emplace_back(number, last_captured_node(stream));
    }
  } catch (...) {
    finish();
    throw;
  }
  check(finish(), "capture a graph");
  return captured;
}

CapturedGraph Launcher::capture(std::span<const ReadyLaunch> launches, const Addresses& addresses, int repeats) {
  CapturedGraph captured = record(launches, addresses, repeats);
  captured.instance = instantiate(captured.graph);
  return captured;
}

void Launcher::redirect(CapturedGraph& graph, std::span<const ReadyLaunch> launches, Addresses addresses) {
  if (graph.library_at_edge) {
    const CapturedGraph fresh = record(launches, addresses, 1);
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
