#include "backends/cuda/executable.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "backends/cuda/dependencies.h"
#include "backends/cuda/device/compiler.h"
#include "backends/cuda/hopper_weights.h"
#include "base/parallel.h"

namespace pliant::cuda {
namespace {

Target target_to_plan_for(const Device& device, const Switches& switches) {
  Target target = device.target();
  if (switches.plan_for_sm != 0 && switches.plan_for_sm < target.sm) {
    const Target older = switches.plan_for_sm == 75 ? Target::t4() : Target::orin();
    target.sm = older.sm;
    target.shared_bytes = std::min(target.shared_bytes, older.shared_bytes);
  }
  return target;
}

bool touches_edge(const Plan& plan, const Step& step) {
  const auto is_callers = [&](BufferId id) {
    return plan.buffer(id).role == BufferRole::kInput || plan.buffer(id).role == BufferRole::kOutput;
  };
  return std::ranges::any_of(buffers_read(step), is_callers) || std::ranges::any_of(buffers_written(step), is_callers);
}

std::vector<const KernelLaunch*> kernels_of(std::span<const StepLaunches> steps) {
  std::vector<const KernelLaunch*> kernels;
  for (const StepLaunches& step : steps) {
    for (const Launch& launch : step.launches) {
      if (const auto* kernel = std::get_if<KernelLaunch>(&launch)) kernels.push_back(kernel);
    }
  }
  return kernels;
}

void link_weights(Schedule& schedule) {
  DeviceSpan next;
  for (auto ready = schedule.launches.rbegin(); ready != schedule.launches.rend(); ++ready) {
    ready->next_weights = next;
    const auto* kernel = std::get_if<KernelLaunch>(&ready->launch);
    if (kernel != nullptr && kernel->weights.kind == Pointer::kConstant) {
      next = schedule.constants[static_cast<size_t>(kernel->weights.id)];
    }
  }
}

}  // namespace

const Schedule& CudaBoundPlan::schedule_for_run() const { return used_.exchange(true) ? settled() : first_; }

const Schedule& CudaBoundPlan::settled() const {
  used_ = true;
  if (!settle_) return first_;
  const std::lock_guard lock(settling_);
  if (!settled_) settled_ = settle_();
  return *settled_;
}

CudaExecutable::CudaExecutable(Device& device, const Switches& switches, Plan plan)
    : device_(device),
      switches_(switches),
      plan_(std::move(plan)),
      tuned_(DiskCache::of_user(),
             fmt::format("{} {} {} {}", device.name(), switches.plan_for_sm, driver().version, nvrtc_version())),
      planner_(plan_, target_to_plan_for(device, switches), switches.skip) {
  for (const Step& step : plan_.steps) at_edge_.push_back(touches_edge(plan_, step));
}

// A compilation must not run on into the process's exit.
CudaExecutable::~CudaExecutable() { device_.kernels().wait_for_background(); }

Binding CudaExecutable::with_own_layout(Binding binding) const {
  if (switches_.branches) separate_small_temporaries(plan_, binding);
  return binding;
}

std::shared_ptr<const BoundPlan> CudaExecutable::bind(Binding given) const {
  Binding binding = with_own_layout(std::move(given));
  std::vector<std::string> preferred;
  for (const Step& step : plan_.steps) preferred.push_back(tuned_.find(tuned_.key(plan_, step, binding)));

  std::unique_lock lock(mutex_);
  std::vector<StepLaunches> steps = planner_.plan(binding, preferred);
  const std::vector<StepLaunches> put_off = use_stand_ins(steps, binding);
  std::vector<StepLaunches> spares;
  if (!std::exchange(has_spares_, true)) spares = planner_.plan_spares(binding);
  lock.unlock();
  Schedule first = load(std::move(steps));

  // Only now, since they would slow the compilations that this call waits for.
  device_.kernels().load_in_background(kernels_of(spares), switches_.dump);
  std::function<Schedule()> settle;
  if (!put_off.empty()) {
    device_.kernels().load_in_background(kernels_of(put_off), switches_.dump);
    settle = [this, binding, preferred] {
      std::unique_lock planning(mutex_);
      std::vector<StepLaunches> best = planner_.plan(binding, preferred);
      planning.unlock();
      return load(std::move(best));
    };
  }
  return std::make_shared<CudaBoundPlan>(plan_, std::move(binding), std::move(first), std::move(settle));
}

Schedule CudaExecutable::load(std::vector<StepLaunches> steps) const {
  // The weights are packed and copied while the kernels compile.
  device_.kernels().load_in_background(kernels_of(steps), switches_.dump);
  Schedule result;
  {
    const std::lock_guard lock(mutex_);
    upload_new_constants();
    result.constants = constants_;
  }

  const std::vector<CUfunction> functions = device_.kernels().load(kernels_of(steps), switches_.dump);
  auto function = functions.begin();
  for (size_t step = 0; step < steps.size(); ++step) {
    result.workspace_bytes = std::max(result.workspace_bytes, steps[step].workspace_bytes);
    result.uses_workspace.push_back(steps[step].workspace_bytes > 0);
    for (Launch& launch : steps[step].launches) {
      auto* kernel = std::get_if<KernelLaunch>(&launch);
      if (kernel != nullptr) std::string().swap(kernel->source);
      result.launches.push_back({std::move(launch), kernel != nullptr ? *function++ : nullptr, step,
                                 step < at_edge_.size() && at_edge_[step]});
    }
  }
  link_weights(result);
  return result;
}

std::vector<StepLaunches> CudaExecutable::use_stand_ins(std::vector<StepLaunches>& steps,
                                                        const Binding& binding) const {
  KernelCache& cache = device_.kernels();
  const auto is_loaded = [&](const KernelLaunch* kernel) { return cache.is_loaded(*kernel); };
  std::vector<StepLaunches> replaced;
  for (size_t step = 0; step < steps.size(); ++step) {
    const std::vector<const KernelLaunch*> kernels = kernels_of({&steps[step], 1});
    // A library's call must run once before it is captured, so it is never put off.
    if (kernels.size() < steps[step].launches.size() || std::ranges::all_of(kernels, is_loaded)) continue;
    std::optional<StepLaunches> stand_in = planner_.plan_stand_in(step, binding);
    if (stand_in && std::ranges::all_of(kernels_of({&*stand_in, 1}), is_loaded)) {
      replaced.push_back(std::exchange(steps[step], std::move(*stand_in)));
    }
  }
  return replaced;
}

void CudaExecutable::upload_new_constants() const {
  const std::vector<Constants::Pack> packs = planner_.constants().packs_from(constants_.size());
  if (packs.empty()) return;
  std::vector<Tensor> tensors(packs.size());
  run_in_parallel(packs.size(), [&](size_t i) { tensors[i] = packs[i](); });

  size_t total = kSlackBytes;
  for (const Tensor& tensor : tensors) total += aligned(tensor.bytes());
  std::shared_ptr<void> block = device_.allocate(total, "the weights");
  std::vector<DeviceSpan> spans;
  char* place = static_cast<char*>(block.get());
  for (const Tensor& tensor : tensors) {
    device_.copy(place, tensor.data(), tensor.bytes());
    spans.push_back({place, tensor.bytes()});
    place += aligned(tensor.bytes());
  }
  blocks_.push_back(std::move(block));
  constants_.insert(constants_.end(), spans.begin(), spans.end());
}

size_t CudaExecutable::weight_bytes() const {
  const std::lock_guard lock(mutex_);
  size_t total = blocks_.size() * kSlackBytes;
  for (const DeviceSpan& constant : constants_) total += constant.bytes;
  return total;
}

}  // namespace pliant::cuda
