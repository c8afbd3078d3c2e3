#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "pliant/contract.h"
#include "pliant/devices.h"
#include "pliant/model.h"
#include "pliant/tensor.h"

namespace pliant {

enum class Precision {
  kAuto,  ///< fp16 on CUDA, fp32 elsewhere.
  kFp32,
  kFp16,  ///< Stores tensors in fp16 and accumulates in fp32. Inputs and outputs keep their declared types.
  kBf16,  ///< The same with bfloat16, which has fp32's range and fewer digits. On a GPU it needs SM80 or later.
};

struct EngineOptions {
  /// "auto", "cpu", "cuda", "cuda:N" or "reference".
  std::string device = "auto";
  Precision precision = Precision::kAuto;
  /// CPU threads; 0 takes as many as the process may use.
  int threads = 0;
  /// The graph to run, for a model that has several.
  std::string graph;
  /// In fp16 and bf16, the nodes whose names match one of these patterns (* and ? are wildcards) stay in fp32.
  std::vector<std::string> keep_fp32;
  /// In fp16 and bf16, an output that overflowed to NaN or infinity fails the run. This lets it through.
  bool allow_non_finite = false;
};

/// What a run at some shapes costs, known before anything is allocated.
struct RunPlan {
  /// A size that only a run can tell is -1. The other figures then cover the work up to the first such size.
  Shapes outputs;
  /// Memory for the tensors between the inputs and the outputs.
  size_t arena_bytes = 0;
  size_t weight_bytes = 0;
  int kernels = 0;
};

/// The time of one step of a plan.
struct StepTime {
  std::string node;
  std::string description;
  double milliseconds = 0;
  /// Every node whose work the step does, `node` first.
  std::vector<std::string> nodes;
};

/// One graph of a model, compiled for a device. It runs every shape that the model accepts.
/// Copies share their state, and every method may be called from several threads at once.
class Engine {
 public:
  explicit Engine(const Model& model, const EngineOptions& options = {});

  /// The device in use, with "auto" resolved: "cpu", "cuda:0" or "reference".
  std::string device() const;
  Precision precision() const;

  /// Does the work of a first call at these shapes ahead of time. Throws ShapeError if they are refused.
  RunPlan prepare(const Shapes& inputs, const Values& values = {}) const;
  /// Times the kernels that could run each step at these shapes, and keeps the choice in the user's cache, for this
  /// engine and later ones. Returns how many unlike steps it timed: 0 on a device with nothing to choose.
  int tune(const Shapes& inputs, const Values& values = {}) const;
  /// Runs on a context of the engine's own, and returns the outputs on the host.
  Tensors run(const Tensors& inputs) const;

  /// Uninitialised memory on the engine's device.
  Tensor allocate(DType type, const Shape& shape) const;
  /// The tensor on the engine's device, or on the host. Neither copies a tensor that is there already.
  Tensor to_device(const Tensor& tensor) const;
  Tensor to_host(const Tensor& tensor) const;

  /// The steps that run at these shapes, as text.
  std::string describe_plan(const Shapes& inputs, const Values& values = {}) const;

  struct State;

 private:
  friend class Context;
  std::shared_ptr<State> state_;
};

/// One caller's working memory and stream. Use a context from one thread at a time.
class Context {
 public:
  /// `stream` is a CUstream to run on; by default the context makes its own.
  explicit Context(const Engine& engine, void* stream = nullptr);
  Context(Context&&) noexcept;
  Context& operator=(Context&&) noexcept;
  ~Context();

  /// Takes inputs on the host or on the device, waits for the result and returns it on the host.
  Tensors run(const Tensors& inputs);

  /// Starts a run whose outputs stay on the device. Tensors already in `outputs` are written in place, and must have
  /// the right type and shape; missing ones are allocated. Keep every tensor alive until `synchronize` returns.
  /// Where the inputs' contents set a size, it waits for that size, and such an output is always allocated afresh.
  void enqueue(const Tensors& inputs, Tensors& outputs);
  /// Waits for the runs started so far, and throws if one of them failed.
  void synchronize();

  /// Milliseconds on the device's own clock for the runs that `work` starts on this context.
  double time(const std::function<void()>& work);
  /// Runs once, timing each step by itself.
  std::vector<StepTime> profile(const Tensors& inputs);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace pliant
