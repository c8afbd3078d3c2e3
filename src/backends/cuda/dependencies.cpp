#include "backends/cuda/dependencies.h"

#include <algorithm>

namespace pliant::cuda {
namespace {

constexpr size_t kSmallBytes = 64 << 10;

struct Touched {
  std::vector<BufferId> read, written;
};

bool overlap(const Plan& plan, const Binding& binding, const std::vector<BufferId>& some,
             const std::vector<BufferId>& others) {
  for (const BufferId first : some) {
    for (const BufferId second : others) {
      if (first == second) return true;
      const auto a = static_cast<size_t>(first), b = static_cast<size_t>(second);
      if (plan.buffers[a].role == BufferRole::kTemporary && plan.buffers[b].role == BufferRole::kTemporary &&
          binding.offsets[a] < binding.offsets[b] + binding.bytes[b] &&
          binding.offsets[b] < binding.offsets[a] + binding.bytes[a]) {
        return true;
      }
    }
  }
  return false;
}

}  // namespace

void separate_small_temporaries(const Plan& plan, Binding& binding) {
  const size_t limit = binding.arena_bytes + std::max(binding.arena_bytes / 8, kSmallBytes);
  for (size_t id = 0; id < plan.buffers.size() && binding.arena_bytes < limit; ++id) {
    if (plan.buffers[id].role != BufferRole::kTemporary || binding.bytes[id] > kSmallBytes) continue;
    binding.offsets[id] = aligned(binding.arena_bytes);
    binding.arena_bytes = binding.offsets[id] + binding.bytes[id];
  }
}

std::vector<std::vector<size_t>> find_dependencies(const Plan& plan, const Binding& binding,
                                                   const std::vector<bool>& uses_workspace) {
  std::vector<Touched> touched;
  for (const Step& step : plan.steps) touched.push_back({buffers_read(step), buffers_written(step)});
  const auto conflict = [&](size_t a, size_t b) {
    return (uses_workspace[a] && uses_workspace[b]) || overlap(plan, binding, touched[a].written, touched[b].read) ||
           overlap(plan, binding, touched[a].read, touched[b].written) ||
           overlap(plan, binding, touched[a].written, touched[b].written);
  };

  const size_t count = plan.steps.size();
  std::vector<std::vector<size_t>> dependencies(count);
  for (size_t step = 0; step < count; ++step) {
    std::vector<bool> awaited(step, false);
    for (size_t earlier = step; earlier-- > 0;) {
      if (!awaited[earlier]) {
        if (!conflict(earlier, step)) continue;
        dependencies[step].push_back(earlier);
      }
      for (const size_t before : dependencies[earlier]) awaited[before] = true;
    }
  }
  return dependencies;
}

}  // namespace pliant::cuda
