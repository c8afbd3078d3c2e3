#include "backends/reference/reference_backend.h"

#include <cstring>

#include "base/interrupt.h"
#include "base/memory.h"
#include "plan/interpret.h"

namespace pliant {
namespace {

class ReferenceBoundPlan : public BoundPlan {
 public:
  ReferenceBoundPlan(const Plan& source, Binding sizes) : BoundPlan(std::move(sizes)), plan(source) {}
  int kernel_count() const override { return static_cast<int>(plan.steps.size()); }

  const Plan& plan;
};

class ReferenceExecutable : public Executable {
 public:
  explicit ReferenceExecutable(Plan plan) : plan_(std::move(plan)) {}

  const Plan& plan() const override { return plan_; }

  std::shared_ptr<const BoundPlan> bind(Binding binding) const override {
    return std::make_shared<ReferenceBoundPlan>(plan_, std::move(binding));
  }

  size_t weight_bytes() const override {
    size_t bytes = 0;
    for (const Buffer& buffer : plan_.buffers) bytes += buffer.data.bytes();
    return bytes;
  }

 private:
  Plan plan_;
};

class ReferenceExecutor : public Executor {
 public:
  void run(const std::shared_ptr<const BoundPlan>& bound, const Arguments& arguments) override {
    profile(bound, arguments);
  }

  std::vector<double> profile(const std::shared_ptr<const BoundPlan>& bound, const Arguments& arguments) override {
    const Plan& plan = static_cast<const ReferenceBoundPlan&>(*bound).plan;
    const Binding& binding = bound->binding();
    const std::shared_ptr<void> arena = allocate_host(binding.arena_bytes);
    std::memset(arena.get(), 0xff, binding.arena_bytes);  // NaN, so that a read of something unwritten shows

    std::vector<void*> memory;
    for (const size_t offset : binding.offsets) memory.push_back(static_cast<char*>(arena.get()) + offset);
    for (size_t i = 0; i < plan.inputs.size(); ++i) memory[static_cast<size_t>(plan.inputs[i])] = arguments.inputs[i];
    for (size_t i = 0; i < plan.outputs.size(); ++i)
      memory[static_cast<size_t>(plan.outputs[i])] = arguments.outputs[i];

    std::vector<double> times;
    for (const Step& step : plan.steps) {
      allow_interrupt();
      times.push_back(time([&] { interpret(plan, step, binding.symbols, memory); }));
    }
    return times;
  }
};

class ReferenceBackend : public Backend {
 public:
  std::string name() const override { return "reference"; }
  std::vector<DeviceFact> facts() const override { return {}; }
  std::unique_ptr<Executable> compile(Plan plan) override {
    return std::make_unique<ReferenceExecutable>(std::move(plan));
  }
  std::unique_ptr<Executor> make_executor(void* /*stream*/) override { return std::make_unique<ReferenceExecutor>(); }
};

}  // namespace

std::shared_ptr<Backend> make_reference_backend() { return std::make_shared<ReferenceBackend>(); }

}  // namespace pliant
