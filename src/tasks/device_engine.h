#pragma once

#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "pliant/engine.h"
#include "tasks/tensor_pool.h"

namespace pliant {

/// An engine whose outputs stay on its device, for the next graph of a task. Several threads may use it.
class DeviceEngine {
 public:
  /// A pattern of `keep_fp32` that matches no node is taken to be meant for another of the task's graphs.
  DeviceEngine(const Model& model, const EngineOptions& options);

  /// Waits for the outputs. Their memory is used again once the last copy of a tensor is gone.
  Tensors run(const Tensors& inputs, const Values& values = {}) const;

  const Engine& engine() const { return engine_; }

 private:
  Context take_context() const;

  Engine engine_;
  std::map<std::string, DType> output_types_;
  TensorPool memory_;
  mutable std::mutex mutex_;
  mutable std::vector<Context> idle_;
};

}  // namespace pliant
