#include "runtime/binding.h"

#include <algorithm>

#include "shape/evaluate.h"

namespace pliant {
namespace {

struct Lifetime {
  size_t buffer = 0;
  size_t first = ~size_t{0};
  size_t last = 0;
};

std::vector<Lifetime> lifetimes_of_temporaries(const Plan& plan) {
  std::vector<Lifetime> lifetimes(plan.buffers.size());
  for (size_t i = 0; i < plan.steps.size(); ++i) {
    for (const auto& used : {buffers_written(plan.steps[i]), buffers_read(plan.steps[i])}) {
      for (const BufferId id : used) {
        Lifetime& lifetime = lifetimes[static_cast<size_t>(id)];
        if (plan.buffer(id).role == BufferRole::kTemporary)
          lifetime = {static_cast<size_t>(id), std::min(lifetime.first, i), i};
      }
    }
  }
  std::erase_if(lifetimes, [](const Lifetime& lifetime) { return lifetime.first > lifetime.last; });
  return lifetimes;
}

}  // namespace

int64_t Binding::value(Dim dim) const { return evaluate(dim, symbols); }

std::vector<int64_t> Binding::values(const Dims& dims) const { return evaluate(dims, symbols); }

Binding bind_plan(const Plan& plan, std::vector<int64_t> symbols) {
  Binding binding{.symbols = std::move(symbols)};
  for (const Buffer& buffer : plan.buffers) {
    binding.bytes.push_back(static_cast<size_t>(element_count(binding.values(buffer.shape))) * size_of(buffer.type));
  }
  binding.offsets.resize(plan.buffers.size());

  // The largest first, each at the lowest offset that is free for its whole life.
  std::vector<Lifetime> waiting = lifetimes_of_temporaries(plan);
  std::stable_sort(waiting.begin(), waiting.end(), [&](const Lifetime& a, const Lifetime& b) {
    return binding.bytes[a.buffer] > binding.bytes[b.buffer];
  });
  std::vector<Lifetime> placed;  // by offset
  for (const Lifetime& next : waiting) {
    const size_t bytes = aligned(binding.bytes[next.buffer]);
    size_t offset = 0;
    for (const Lifetime& other : placed) {
      if (other.last < next.first || next.last < other.first) continue;
      if (offset + bytes <= binding.offsets[other.buffer]) break;
      offset = std::max(offset, binding.offsets[other.buffer] + aligned(binding.bytes[other.buffer]));
    }
    binding.offsets[next.buffer] = offset;
    binding.arena_bytes = std::max(binding.arena_bytes, offset + bytes);
    const auto after = std::upper_bound(placed.begin(), placed.end(), offset, [&](size_t at, const Lifetime& other) {
      return at < binding.offsets[other.buffer];
    });
    placed.insert(after, next);
  }
  return binding;
}

size_t live_peak(const Plan& plan, const Binding& binding) {
  std::vector<size_t> live(plan.steps.size() + 1);
  for (const Lifetime& lifetime : lifetimes_of_temporaries(plan)) {
    for (size_t step = lifetime.first; step <= lifetime.last; ++step) live[step] += binding.bytes[lifetime.buffer];
  }
  return std::ranges::max(live);
}

}  // namespace pliant
