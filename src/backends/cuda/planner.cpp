#include "backends/cuda/planner.h"

#include <algorithm>
#include <sstream>

#include "backends/cuda/codegen/map.h"
#include "backends/cuda/direct.h"
#include "backends/cuda/few_rows.h"
#include "backends/cuda/hopper_choice.h"
#include "backends/cuda/hopper_kernels.h"
#include "backends/cuda/library/choose.h"
#include "backends/cuda/narrow_types.h"
#include "backends/cuda/routines/choose.h"
#include "backends/cuda/stand_in.h"
#include "base/fail.h"
#include "base/log.h"

namespace pliant::cuda {
namespace {

std::vector<Implementation> list_implementations(const std::string& skip) {
  std::vector<Implementation> all = {
      {"map", choose_map}, {"plain_map", choose_plain_map}, {"routine", choose_routine}, {"few_rows", choose_few_rows}};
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

// With the count in it, a name from a release with other choices matches none.
std::string gemm_choice_name(size_t number) {
  return fmt::format("hopper_gemm {} of {}", number, gemm_choices().size());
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
      steps_(plan.steps.size()) {
  const auto is_our_bfloat = [](const Buffer& buffer) {
    return buffer.type == DType::kBF16 && buffer.role == BufferRole::kTemporary;
  };
  if (!multiplies(target.sm, DType::kBF16) && std::ranges::any_of(plan.buffers, is_our_bfloat)) {
    fail("bf16 needs a GPU of SM80 or later, and this one is SM{}: use --precision fp16 with --keep-fp32, or fp32",
         target.sm);
  }
}

std::vector<StepLaunches> Planner::plan(const Binding& binding, std::span<const std::string> preferred) {
  std::vector<StepLaunches> steps;
  for (size_t step = 0; step < plan_.steps.size(); ++step) {
    std::optional<StepLaunches> chosen = preferred.empty() ? std::nullopt : plan_with(step, binding, preferred[step]);
    steps.push_back(chosen ? std::move(*chosen) : plan_step(step, binding));
  }
  return steps;
}

std::vector<std::string> Planner::candidates() const {
  std::vector<std::string> names;
  for (const Implementation& implementation : implementations_) {
    if (implementation.name != "direct") names.emplace_back(implementation.name);
    if (implementation.name != "hopper_gemm") continue;
    for (size_t i = 0; i < gemm_choices().size(); ++i) names.push_back(gemm_choice_name(i));
  }
  return names;
}

std::unique_ptr<StepKernel> Planner::choose_candidate(const StepContext& context, const std::string& candidate) const {
  for (const Implementation& implementation : implementations_) {
    if (implementation.name == candidate) return implementation.choose(context);
    if (implementation.name != "hopper_gemm") continue;
    for (size_t i = 0; i < gemm_choices().size(); ++i) {
      if (candidate == gemm_choice_name(i)) return choose_hopper_gemm_with(context, gemm_choices()[i]);
    }
  }
  return nullptr;
}

std::optional<StepLaunches> Planner::plan_with(size_t step, const Binding& binding, const std::string& candidate) {
  if (candidate.empty() || is_empty(plan_.steps[step], binding)) return std::nullopt;
  const auto [entry, is_new] = steps_[step].candidates.try_emplace(candidate);
  if (is_new) entry->second = choose_candidate({plan_, plan_.steps[step], target_, constants_}, candidate);
  return entry->second != nullptr ? entry->second->plan(binding) : std::nullopt;
}

std::optional<StepLaunches> Planner::plan_stand_in(size_t step, const Binding& binding) {
  StepState& state = steps_[step];
  if (state.first_implementation.empty()) return std::nullopt;
  if (state.first_implementation != "map" && state.first_symbols == binding.symbols) return std::nullopt;
  if (!state.stand_in) {
    state.stand_in = choose_stand_in(state.first_implementation, {plan_, plan_.steps[step], target_, constants_},
                                     {.symbols = state.first_symbols});
  }
  return *state.stand_in != nullptr ? (*state.stand_in)->plan(binding) : std::nullopt;
}

std::vector<StepLaunches> Planner::plan_spares(const Binding& binding) {
  std::vector<StepLaunches> spares;
  for (size_t number = 0; number < steps_.size(); ++number) {
    const Step& step = plan_.steps[number];
    if (steps_[number].first_implementation != "map" || std::ranges::all_of(step.shape, &Dim::is_constant)) continue;
    if (!is_empty(step, binding)) spares.push_back(plan_stand_in(number, binding).value());
  }
  return spares;
}

StepLaunches Planner::plan_step(size_t number, const Binding& binding) {
  const Step& step = plan_.steps[number];
  if (is_empty(step, binding) || (step.stores.empty() && !std::holds_alternative<Routine>(step.primitive))) return {};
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
