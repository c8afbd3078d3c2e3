#pragma once

#include <functional>

#include "stages/memory_pool.h"
#include "stages/stage.h"

namespace pliant {

/// The host's part in one run of a staged graph. It starts each stage, reads back the few values that the next one
/// needs, and steers control flow. All other tensors stay on the device.
class Runner {
 public:
  /// Starts one plan on the executor.
  using Launch = std::function<void(const Plan&, const std::shared_ptr<const BoundPlan>&, const Arguments&)>;

  Runner(Backend& backend, Executor& executor, MemoryPool& pool, Launch launch)
      : backend_(backend), executor_(executor), pool_(pool), launch_(std::move(launch)) {}

  /// Returns the graph's outputs on the device, each in memory of its own. The last stage may still be running.
  /// The origins of the inputs' numbers must not be positive.
  std::vector<Tensor> run(StagedGraph& graph, const std::vector<Held>& inputs);

 private:
  using Values = std::vector<Held>;

  /// `outer` is the frame that a body takes its other values from.
  Values run_graph(StagedGraph& graph, const Values& inputs, const Frame& outer);
  void run_plan(const StageCall& call, Frame& frame);

  /// A tensor with its elements known. It waits for the device if they are not.
  Held fetched(const Held& value, const StageTrace::Read& how = {0, Number::kUnbounded, {}});
  /// A tensor in device memory.
  Held uploaded(const Held& value);
  /// Copies a tensor's elements to the device, once the work so far is done.
  void copy_to(void* place, const RunValue& value);
  void wait();
  int64_t new_origin() { return ++last_origin_; }

  // In steering.cpp.
  void steer(StagedGraph& graph, const Node& node, Frame& frame);
  Values run_loop(StagedGraph& graph, const Node& node, const Values& inputs, const Frame& frame);
  Held carried(const Held& value);
  Held stacked(const Node& loop, const Values& items);
  Held edit_sequence(const Node& node, const Values& inputs);
  int64_t read_scalar(const Held& value, std::string_view what);

  Backend& backend_;
  Executor& executor_;
  MemoryPool& pool_;
  Launch launch_;
  int64_t last_origin_ = 0;
  bool is_busy_ = true;
};

}  // namespace pliant
