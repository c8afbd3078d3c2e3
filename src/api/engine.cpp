#include "pliant/engine.h"

#include "api/caller.h"
#include "api/compiled_graph.h"
#include "api/precision.h"
#include "base/fail.h"
#include "stages/stage.h"

namespace pliant {

struct Engine::State {
  State(const Model& model, const EngineOptions& options) : compiled(model.data(), options) {}

  CompiledGraph compiled;
  /// For Engine::run: as many as there have been calls at once.
  std::mutex mutex;
  std::vector<std::unique_ptr<Caller>> idle;
};

Engine::Engine(const Model& model, const EngineOptions& options) : state_(std::make_shared<State>(model, options)) {
  check_keep_fp32(*model.data(), options.keep_fp32);
}

std::string Engine::device() const { return state_->compiled.backend().name(); }

Precision Engine::precision() const { return state_->compiled.precision(); }

RunPlan Engine::prepare(const Shapes& inputs, const Values& values) const {
  const std::shared_ptr<const Prepared> prepared = state_->compiled.prepare(inputs, values);
  RunPlan result{{},
                 prepared->bound->binding().arena_bytes,
                 prepared->executable->weight_bytes(),
                 prepared->bound->kernel_count()};
  const std::vector<Port>& ports = state_->compiled.graph().outputs;
  for (size_t i = 0; i < ports.size(); ++i) result.outputs[ports[i].name] = prepared->output_shapes[i];
  return result;
}

int Engine::tune(const Shapes& inputs, const Values& values) const { return state_->compiled.tune(inputs, values); }

Tensors Engine::run(const Tensors& inputs) const {
  std::unique_ptr<Caller> caller;
  if (const std::lock_guard lock(state_->mutex); !state_->idle.empty()) {
    caller = std::move(state_->idle.back());
    state_->idle.pop_back();
  }
  if (!caller) caller = std::make_unique<Caller>(state_->compiled, nullptr);
  const auto give_back = [&] {
    const std::lock_guard lock(state_->mutex);
    state_->idle.push_back(std::move(caller));
  };
  try {
    Tensors outputs = caller->run(inputs);
    give_back();
    return outputs;
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kRefused || error.kind() == ErrorKind::kBadInput) give_back();
    throw;
  }
}

Tensor Engine::allocate(DType type, const Shape& shape) const {
  return allocate_on(state_->compiled.backend(), type, shape);
}

Tensor Engine::to_device(const Tensor& tensor) const {
  Backend& backend = state_->compiled.backend();
  if (tensor.location() == backend.location()) return tensor;
  if (backend.location().kind == Location::kHost)
    fail("an engine on '{}' cannot read a tensor on a GPU", backend.name());
  Tensor copy = allocate(tensor.type(), tensor.shape());
  backend.copy(copy.data(), tensor.data(), tensor.bytes());
  return copy;
}

Tensor Engine::to_host(const Tensor& tensor) const { return copy_to_host(state_->compiled.backend(), tensor); }

std::string Engine::describe_plan(const Shapes& inputs, const Values& values) const {
  const std::shared_ptr<const Prepared> prepared = state_->compiled.prepare(inputs, values);
  return prepared->staged != nullptr ? prepared->staged->describe() : to_string(prepared->executable->plan());
}

struct Context::State {
  State(std::shared_ptr<Engine::State> owner, void* stream)
      : engine(std::move(owner)), caller(engine->compiled, stream) {}

  std::shared_ptr<Engine::State> engine;
  Caller caller;
};

Context::Context(const Engine& engine, void* stream) : state_(std::make_unique<State>(engine.state_, stream)) {}
Context::Context(Context&&) noexcept = default;
Context& Context::operator=(Context&&) noexcept = default;
Context::~Context() = default;

Tensors Context::run(const Tensors& inputs) { return state_->caller.run(inputs); }

void Context::enqueue(const Tensors& inputs, Tensors& outputs) { state_->caller.enqueue(inputs, outputs); }

void Context::synchronize() { state_->caller.executor().synchronize(); }

double Context::time(const std::function<void()>& work) { return state_->caller.executor().time(work); }

std::vector<StepTime> Context::profile(const Tensors& inputs) { return state_->caller.profile(inputs); }

}  // namespace pliant
