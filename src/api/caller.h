#pragma once

#include <memory>
#include <vector>

#include "api/compiled_graph.h"
#include "stages/memory_pool.h"

namespace pliant {

/// What is behind a Context: it checks a call's tensors, moves them to the device, and hands them to an executor.
class Caller {
 public:
  Caller(CompiledGraph& compiled, void* stream);

  Tensors run(const Tensors& inputs);
  void enqueue(const Tensors& inputs, Tensors& outputs);
  std::vector<StepTime> profile(const Tensors& inputs);
  Executor& executor() { return *executor_; }

 private:
  struct Call {
    std::shared_ptr<const Prepared> prepared;
    Arguments arguments;
  };
  /// Device memory that only grows, so that its address seldom changes under a captured graph.
  struct Staging {
    std::shared_ptr<void> memory;
    size_t bytes = 0;
  };

  Call take_inputs(const Tensors& inputs);
  void take_outputs(Call& call, Tensors& outputs);
  /// These two start a run, and return its outputs on the device.
  Tensors run_whole(Call& call);
  /// With `times`, it times each step.
  Tensors run_stages(const Call& call, std::vector<StepTime>* times = nullptr);
  void enqueue_stages(const Call& call, Tensors& outputs);
  void* stage(Staging& staging, size_t bytes);

  CompiledGraph& compiled_;
  std::vector<Staging> staged_inputs_;
  std::vector<Staging> staged_outputs_;
  MemoryPool between_stages_;
  std::unique_ptr<Executor> executor_;
};

Tensor allocate_on(Backend& backend, DType type, const Shape& shape);
Tensor copy_to_host(Backend& backend, const Tensor& tensor);

}  // namespace pliant
