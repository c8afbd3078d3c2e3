#include "backends/cuda/executable.h"

#include <algorithm>

#include "backends/cuda/dependencies.h"
#include "base/parallel.h"

namespace pliant::cuda {
namespace {

size_t aligned(size_t bytes) { return (bytes + kArenaAlignment - 1) / kArenaAlignment * kArenaAlignment; }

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

void link_weights(CudaBoundPlan& bound) {
  DeviceSpan next;
  for (auto ready = bound.launches.rbegin(); ready != bound.launches.rend(); ++ready) {
    ready->next_weights = next;
    const auto* kernel = std::get_if<KernelLaunch>(&ready->launch);
    if (kernel != nullptr && kernel->weights.kind == Pointer::kConstant) {
      next = bound.constants[static_cast<size_t>(kernel->weights.id)];
    }
  }
}

}  // namespace

CudaExecutable::CudaExecutable(Device& device, const Switches& switches, Plan plan)
    : device_(device),
      switches_(switches),
      plan_(std::move(plan)),
      planner_(plan_, target_to_plan_for(device, switches), switches.skip) {
  for (const Step& step : plan_.steps) at_edge_.push_back(touches_edge(plan_, step));
}

std::shared_ptr<const BoundPlan> CudaExecutable::bind(Binding binding) const {
  if (switches_.branches) separate_small_temporaries(plan_, binding);
  auto bound = std::make_shared<CudaBoundPlan>(plan_, std::move(binding));
  {
    const std::lock_guard lock(mutex_);
    std::vector<StepLaunches> steps = planner_.plan(bound->binding());
    for (size_t step = 0; step < steps.size(); ++step) {
      bound->workspace_bytes = std::max(bound->workspace_bytes, steps[step].workspace_bytes);
      bound->uses_workspace.push_back(steps[step].workspace_bytes > 0);
      for (Launch& launch : steps[step].launches)
        bound->launches.push_back({std::move(launch), nullptr, step, at_edge_[step]});
    }
    upload_new_constants();
    bound->constants = constants_;
  }
  link_weights(*bound);

  std::vector<const KernelLaunch*> kernels;
  for (const ReadyLaunch& ready : bound->launches) {
    if (const auto* kernel = std::get_if<KernelLaunch>(&ready.launch)) kernels.push_back(kernel);
  }
  const std::vector<CUfunction> functions = device_.load(kernels, switches_.dump);
  auto function = functions.begin();
  for (ReadyLaunch& ready : bound->launches) {
    if (auto* kernel = std::get_if<KernelLaunch>(&ready.launch)) {
      ready.function = *function++;
      std::string().swap(kernel->source);
    }
  }
  return bound;
}

void CudaExecutable::upload_new_constants() const {
  const std::vector<Constants::Pack> packs = planner_.constants().packs_from(constants_.size());
  if (packs.empty()) return;
  std::vector<Tensor> tensors(packs.size());
  run_in_parallel(packs.size(), [&](size_t i) { tensors[i] = packs[i](); });

  size_t total = kArenaAlignment;  // so that an empty constant has an address too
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
  size_t total = 0;
  for (const DeviceSpan& constant : constants_) total += constant.bytes;
  return total;
}

}  // namespace pliant::cuda
