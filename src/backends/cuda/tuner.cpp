#include <algorithm>
#include <cmath>
#include <map>

#include "backends/cuda/executable.h"
#include "backends/cuda/executor.h"
#include "backends/cuda/library/libraries.h"
#include "base/log.h"
#include "pliant/error.h"

namespace pliant::cuda {
namespace {

// A step by itself, in a warm cache, is only a guide to its time in the plan. So small gains do not count.
constexpr double kWorthwhile = 0.97;
constexpr int kRounds = 3;

/// Runs schedules of one plan at one shape, on inputs of zeros.
class Bench {
 public:
  Bench(const Device& device, const Switches& switches, const Plan& plan, const Binding& binding)
      : plan_(plan), binding_(binding), executor_(make_cuda_executor(device, switches, nullptr)) {
    const auto zeros = [&](BufferId id) {
      const std::vector<char> host(binding.bytes[static_cast<size_t>(id)]);
      void* memory = blocks_.emplace_back(device.allocate(host.size(), "tuning")).get();
      device.copy(memory, host.data(), host.size());
      return memory;
    };
    for (const BufferId id : plan.inputs) arguments_.inputs.push_back(zeros(id));
    for (const BufferId id : plan.outputs) arguments_.outputs.push_back(zeros(id));
  }

  std::vector<double> time_each(Schedule schedule) {
    const auto bound = std::make_shared<CudaBoundPlan>(plan_, binding_, std::move(schedule));
    std::vector<double> least = executor_->profile(bound, arguments_);
    for (int round = 1; round < kRounds; ++round) {
      std::ranges::transform(executor_->profile(bound, arguments_), least, least.begin(), std::ranges::min);
    }
    return least;
  }

  /// The least time of each, taken in turn because the clock drifts.
  std::vector<double> time_whole(std::vector<Schedule> schedules) {
    constexpr int kRuns = 10;
    std::vector<std::shared_ptr<const BoundPlan>> bounds;
    for (Schedule& schedule : schedules)
      bounds.push_back(std::make_shared<CudaBoundPlan>(plan_, binding_, std::move(schedule)));
    std::vector<double> least(bounds.size(), HUGE_VAL);
    for (int round = 0; round < 2 * kRounds; ++round) {
      for (size_t i = 0; i < bounds.size(); ++i) {
        least[i] = std::min(least[i], executor_->time([&] {
          for (int run = 0; run < kRuns; ++run) executor_->run(bounds[i], arguments_);
        }) / kRuns);
      }
    }
    return least;
  }

 private:
  const Plan& plan_;
  const Binding& binding_;
  std::vector<std::shared_ptr<void>> blocks_;
  Arguments arguments_;
  std::unique_ptr<Executor> executor_;
};

bool is_installed(std::string (*version)()) {
  try {
    version();
    return true;
  } catch (const Error&) {
    return false;
  }
}

std::vector<std::string> usable_candidates(const Planner& planner) {
  std::vector<std::string> names = planner.candidates();
  if (!is_installed(cublas_version)) std::erase(names, "cublas");
  if (!is_installed(cudnn_version)) std::erase(names, "cudnn");
  return names;
}

struct Entry {
  std::string key;
  std::string candidate;  // empty for the default
};

}  // namespace

// In an executable of its own, so that the weights that losing candidates asked for are freed.
int CudaExecutable::tune(Binding binding) const {
  return CudaExecutable(device_, switches_, plan_).tune_here(with_own_layout(std::move(binding)));
}

int CudaExecutable::tune_here(const Binding& binding) const {
  const std::vector<StepLaunches> defaults = planner_.plan(binding);
  const std::vector<std::string> candidates = usable_candidates(planner_);

  // Each candidate follows its step's default, so all of them read real values and write the same ones.
  std::vector<std::string> keys;
  std::map<std::string, std::pair<double, std::string>> best;  // by key
  std::vector<Entry> entries;
  std::vector<StepLaunches> trials;
  for (size_t step = 0; step < defaults.size(); ++step) {
    const std::string key =
        keys.emplace_back(defaults[step].launches.empty() ? "" : tuned_.key(plan_, plan_.steps[step], binding));
    const bool is_new = !key.empty() && best.try_emplace(key, HUGE_VAL, "").second;
    entries.push_back({is_new ? key : ""});
    trials.push_back(defaults[step]);
    for (size_t i = 0; is_new && i < candidates.size(); ++i) {
      std::optional<StepLaunches> launches = planner_.plan_with(step, binding, candidates[i]);
      if (!launches) continue;
      entries.push_back({key, candidates[i]});
      trials.push_back(std::move(*launches));
    }
  }
  if (best.empty()) return 0;

  Bench bench(device_, switches_, plan_, binding);
  const std::vector<double> times = bench.time_each(load(std::move(trials)));
  for (size_t i = 0; i < entries.size(); ++i) {
    if (entries[i].key.empty()) continue;
    const double time = times[i] * (entries[i].candidate.empty() ? kWorthwhile : 1);
    best[entries[i].key] = std::min(best[entries[i].key], std::pair(time, entries[i].candidate));
  }

  std::vector<StepLaunches> winners = defaults;
  for (size_t step = 0; step < winners.size(); ++step) {
    if (keys[step].empty()) continue;
    if (auto launches = planner_.plan_with(step, binding, best[keys[step]].second))
      winners[step] = std::move(*launches);
  }
  const std::vector<double> whole = bench.time_whole({load(defaults), load(winners)});
  log(LogLevel::kInfo, "tuning: {:.3f} ms by default, {:.3f} ms with each step's quickest", whole[0], whole[1]);
  for (const auto& [key, winner] : best) tuned_.store(key, whole[1] < whole[0] ? winner.second : "");
  return static_cast<int>(best.size());
}

}  // namespace pliant::cuda
