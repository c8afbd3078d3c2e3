#include "backends/cuda/planner.h"

#include <algorithm>
#include <sstream>

#include "backends/cuda/codegen/map.h"
#include "backends/cuda/direct.h"
#include "backends/cuda/few_rows.h"
#include "backends/cuda/library/choose.h"
#include "backends/cuda/stand_in.h"
#include "base/fail.h"
#include "base/log.h"

namespace pliant::cuda {
namespace {

std::vector<Implementation> list_implementations(const std::string& skip) {
  std::vector<Implementation> all = {{"map", choose_map}, {"few_rows", choose_few_rows}};
  std::ranges::copy(attention_implementations(), std::back_inserter(all));
  std::ranges::copy(hopper_implementations(), std::back_inserter(all));
  all.insert(
      all.end(),
      {{"small", choose_small_direct}, {"cublas", choose_cublas}, {"cudnn", choose_cudnn}, {"direct", choose_direct}});
  std::istringstream names(skip);
  for (std::string name; std::getline(names, name, ',');) {
    if (name.empty()) continue;
    std::erase_if(all, [&](const Implementation& implementation) { return implementation.name.starts_with(name); });
  }
  return all;
}

// An empty row still has totals to store.
bool is_empty(const Step& step, const Binding& binding) {
  const std::vector<int64_t> shape = binding.values(step.shape);
  const auto zero = std::ranges::find(shape, 0);
  return zero != shape.end() && !(zero + 1 == shape.end() && has_reduction(step));
}

}  // namespace

Planner::Planner(const Plan& plan, const Target& target, const std::string& skip)
    : plan_(plan),
      target_(target),
      constants_(plan),
      implementations_(list_implementations(skip)),
      steps_(plan.steps.size()) {}

std::vector<StepLaunches> Planner::plan(const Binding& binding) {
  std::vector<StepLaunches> steps;
  for (size_t number = 0; number < plan_.steps.size(); ++number) steps.push_back(plan_step(number, binding));
  return steps;
}

std::optional<StepLaunches> Planner::plan_stand_in(size_t step, const Binding& binding) {
  StepState& state = steps_[step];
  if (state.first_symbols == binding.symbols || state.first_implementation.empty()) return std::nullopt;
  if (!state.stand_in) {
    state.stand_in = choose_stand_in(state.first_implementation, {plan_, plan_.steps[step], target_, constants_},
                                     {.symbols = state.first_symbols});
  }
  return *state.stand_in != nullptr ? (*state.stand_in)->plan(binding) : std::nullopt;
}

StepLaunches Planner::plan_step(size_t number, const Binding& binding) {
  const Step& step = plan_.steps[number];
  if (step.stores.empty() || is_empty(step, binding)) return {};
  StepState& state = steps_[number];
  auto& kernels = state.kernels;
  for (size_t i = 0; i < implementations_.size(); ++i) {
    if (i == kernels.size()) kernels.push_back(implementations_[i].choose({plan_, step, target_, constants_}));
    if (kernels[i] == nullptr) continue;
    if (std::optional<StepLaunches> launches = kernels[i]->plan(binding)) {
      log(LogLevel::kDebug, "step {} runs by {}", number, implementations_[i].name);
      if (state.first_implementation.empty()) {
        state.first_implementation = implementations_[i].name;
        state.first_symbols = binding.symbols;
      }
      return std::move(*launches);
    }
  }
  fail_device("no CUDA kernel takes this step at the shape {}:\n{}", to_string(binding.values(step.shape)),
              to_string(plan_, step));
}

}  // namespace pliant::cuda
