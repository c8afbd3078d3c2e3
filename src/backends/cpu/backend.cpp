#include "runtime/backend.h"

#include <algorithm>

#include "backends/cpu/prepare.h"
#include "backends/cpu/products/conv.h"
#include "backends/cpu/threads.h"
#include "base/interrupt.h"
#include "base/memory.h"
#include "plan/faults.h"
#include "plan/interpret.h"

namespace pliant::cpu {
namespace {

/// The plan's own interpreter, for products in float64 and for steps with an empty axis.
class PlainKernel final : public Kernel {
 public:
  PlainKernel(const Plan& plan, const Step& step, std::vector<int64_t> symbols)
      : plan_(plan), step_(step), symbols_(std::move(symbols)) {}
  void run(const Frame& frame) const override { interpret(plan_, step_, symbols_, frame.buffers); }

 private:
  const Plan& plan_;
  const Step& step_;
  std::vector<int64_t> symbols_;
};

bool has_empty_axis(const Step& step, Sizes& sizes) {
  const auto is_empty = [&](const Dims& shape) {
    return std::ranges::any_of(shape, [&](Dim size) { return sizes.value(size) <= 0; });
  };
  return is_empty(step.shape) ||
         std::ranges::any_of(views_of(step.primitive), [&](const View* view) { return is_empty(view->shape); });
}

/// Empty where the interpreter must run the step.
KernelMaker prepare_step(const StepContext& context) {
  visit(expressions_of(context.step), [&](const Expr& expr) {
    if (expr->op == Op::kLoad) context.weights.keep(expr->buffer);
  });
  if (needs_doubles(context.plan, context.step)) {
    for (const BufferId id : buffers_read(context.step)) context.weights.keep(id);
    return nullptr;
  }
  return std::visit([&](const auto& primitive) { return prepare(context, primitive); }, context.step.primitive);
}

struct CpuBoundPlan final : BoundPlan {
  CpuBoundPlan(Binding binding, const Plan& its_plan) : BoundPlan(std::move(binding)), plan(its_plan) {}
  int kernel_count() const override { return static_cast<int>(kernels.size()); }

  const Plan& plan;
  /// One for each step.
  std::vector<std::unique_ptr<Kernel>> kernels;
  size_t shared_bytes = 0;
  size_t local_bytes = 0;
};

class CpuExecutable final : public Executable {
 public:
  CpuExecutable(Plan plan, const Machine& machine) : plan_(std::move(plan)) {
    widen_operands(plan_);
    Team::gather(machine.threads, [&](Team& team) {
      Weights weights(plan_, machine, team);
      for (const Step& step : plan_.steps) {
        allow_interrupt();
        makers_.push_back(prepare_step({plan_, step, machine, weights}));
      }
      weights.drop_originals();
      weight_bytes_ = weights.bytes();
    });
  }

  const Plan& plan() const override { return plan_; }
  size_t weight_bytes() const override { return weight_bytes_; }

  std::shared_ptr<const BoundPlan> bind(Binding binding) const override {
    auto bound = std::make_shared<CpuBoundPlan>(std::move(binding), plan_);
    const std::vector<int64_t>& symbols = bound->binding().symbols;
    Sizes sizes(symbols);
    for (size_t k = 0; k < plan_.steps.size(); ++k) {
      const Step& step = plan_.steps[k];
      const bool is_plain = !makers_[k] || has_empty_axis(step, sizes);
      bound->kernels.push_back(is_plain ? std::make_unique<PlainKernel>(plan_, step, symbols) : makers_[k](sizes));
      bound->shared_bytes = std::max(bound->shared_bytes, bound->kernels.back()->shared_bytes());
      bound->local_bytes = std::max(bound->local_bytes, bound->kernels.back()->local_bytes());
    }
    return bound;
  }

 private:
  Plan plan_;
  /// One for each step.
  std::vector<KernelMaker> makers_;
  size_t weight_bytes_ = 0;
};

class CpuExecutor final : public Executor {
 public:
  explicit CpuExecutor(int threads) : threads_(threads) {}

  void run(const std::shared_ptr<const BoundPlan>& bound, const Arguments& arguments) override {
    for_each_kernel(*bound, arguments, [&](const Kernel& kernel, const Frame& frame) { run_kernel(kernel, frame); });
  }

  std::vector<double> profile(const std::shared_ptr<const BoundPlan>& bound, const Arguments& arguments) override {
    std::vector<double> milliseconds;
    for_each_kernel(*bound, arguments, [&](const Kernel& kernel, const Frame& frame) {
      milliseconds.push_back(time([&] { run_kernel(kernel, frame); }));
    });
    return milliseconds;
  }

 private:
  /// One team serves each stretch of kernels that start no threads of their own.
  void for_each_kernel(const BoundPlan& bound, const Arguments& arguments,
                       const std::function<void(const Kernel&, const Frame&)>& action) {
    const auto& work = static_cast<const CpuBoundPlan&>(bound);
    const Frame frame = make_frame(work, arguments);
    failure_.happened = false;  // a run that ended in an exception may have left it set
    for (auto next = work.kernels.begin(); next != work.kernels.end();) {
      if ((*next)->starts_threads()) {
        action(**next++, frame);
        continue;
      }
      Team::gather(threads_, [&](Team& team) {
        Frame with_team = frame;
        with_team.team = &team;
        while (next != work.kernels.end() && !(*next)->starts_threads()) action(**next++, with_team);
      });
    }
  }

  void run_kernel(const Kernel& kernel, const Frame& frame) {
    allow_interrupt();
    kernel.run(frame);
    if (!failure_.happened.exchange(false)) return;
    const Failure::Check& check = failure_.first;
    if (check.op == Op::kCheckFinite) fail_on_non_finite(check.site);
    fail_on_index(check.site, check.index, check.size);
  }

  /// One block holds the arena, the shared scratch memory and each thread's own.
  Frame make_frame(const CpuBoundPlan& work, const Arguments& arguments) {
    const Binding& binding = work.binding();
    ScratchLayout layout;
    const size_t arena = layout.add<std::byte>(static_cast<int64_t>(binding.arena_bytes));
    const size_t shared = layout.add<std::byte>(static_cast<int64_t>(work.shared_bytes));
    const size_t local = layout.add<std::byte>(static_cast<int64_t>(work.local_bytes) * threads_);
    if (!memory_ || layout.bytes() > capacity_) {
      memory_.reset();
      memory_ = allocate_host(layout.bytes());
      capacity_ = layout.bytes();
    }
    auto* memory = static_cast<std::byte*>(memory_.get());

    const Plan& plan = work.plan;
    buffers_.resize(plan.buffers.size());
    for (size_t id = 0; id < buffers_.size(); ++id) {
      const Buffer& buffer = plan.buffers[id];
      buffers_[id] = buffer.role == BufferRole::kTemporary ? memory + arena + binding.offsets[id] : buffer.data.data();
    }
    for (size_t k = 0; k < plan.inputs.size(); ++k) buffers_[static_cast<size_t>(plan.inputs[k])] = arguments.inputs[k];
    for (size_t k = 0; k < plan.outputs.size(); ++k)
      buffers_[static_cast<size_t>(plan.outputs[k])] = arguments.outputs[k];
    return {.buffers = buffers_,
            .shared = memory + shared,
            .local = memory + local,
            .local_pitch = work.local_bytes,
            .threads = threads_,
            .failure = &failure_};
  }

  int threads_;
  std::shared_ptr<void> memory_;
  size_t capacity_ = 0;
  std::vector<void*> buffers_;
  Failure failure_;
};

class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(int threads) : machine_(survey_machine(threads)) {}

  std::string name() const override { return "cpu"; }

  std::vector<DeviceFact> facts() const override {
    const std::string& target = machine_.vectors.name;
    return {{"threads", std::to_string(machine_.threads)},
            {"vectors", target == "AVX3" ? "AVX-512" : target},
            {"oneDNN", onednn_version()}};
  }

  std::unique_ptr<Executable> compile(Plan plan) override {
    return std::make_unique<CpuExecutable>(std::move(plan), machine_);
  }
  std::unique_ptr<Executor> make_executor(void* /*stream*/) override {
    return std::make_unique<CpuExecutor>(machine_.threads);
  }

 private:
  Machine machine_;
};

}  // namespace
}  // namespace pliant::cpu

extern "C" pliant::Backend* pliant_open_backend(const pliant::BackendOptions& options) {
  return new pliant::cpu::CpuBackend(options.threads);
}
