#include "runtime/binding.h"

#include <algorithm>
#include <functional>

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

size_t peak_of(const std::vector<Lifetime>& lifetimes, const std::vector<size_t>& bytes, size_t steps) {
  std::vector<size_t> live(steps + 1);
  for (const Lifetime& lifetime : lifetimes) {
    for (size_t step = lifetime.first; step <= lifetime.last; ++step) live[step] += bytes[lifetime.buffer];
  }
  return std::ranges::max(live);
}

/// Puts each buffer in turn at the lowest offset that is free for its whole life, and returns the arena's size.
size_t place(const std::vector<Lifetime>& order, const std::vector<size_t>& bytes, std::vector<size_t>& offsets) {
  size_t arena_bytes = 0;
  std::vector<Lifetime> placed;  // by offset
  for (const Lifetime& next : order) {
    size_t offset = 0;
    for (const Lifetime& other : placed) {
      if (other.last < next.first || next.last < other.first) continue;
      if (offset + bytes[next.buffer] <= offsets[other.buffer]) break;
      offset = std::max(offset, offsets[other.buffer] + bytes[other.buffer]);
    }
    offsets[next.buffer] = offset;
    arena_bytes = std::max(arena_bytes, offset + bytes[next.buffer]);
    const auto offset_of = [&](const Lifetime& other) { return offsets[other.buffer]; };
    placed.insert(std::ranges::upper_bound(placed, offset, {}, offset_of), next);
  }
  return arena_bytes;
}

/// The largest buffers go first. If that leaves gaps, as a transformer's residuals do, the longest-lived go first. Each
/// order is tried again with the buffers that stuck out at its front.
void lay_out(const Plan& plan, Binding& binding) {
  constexpr int kTriesOfAnOrder = 4;
  std::vector<size_t> bytes = binding.bytes;
  for (size_t& size : bytes) size = aligned(size);
  std::vector<Lifetime> by_size = lifetimes_of_temporaries(plan);
  std::ranges::stable_sort(by_size, std::greater(), [&](const Lifetime& one) { return bytes[one.buffer]; });
  std::vector<Lifetime> by_length = by_size;
  std::ranges::stable_sort(by_length, std::greater(), [](const Lifetime& one) { return one.last - one.first; });
  const size_t peak = peak_of(by_size, bytes, plan.steps.size());
  const size_t good_enough = peak + peak / 32;

  std::vector<size_t> offsets(bytes.size());
  const auto sticks_out = [&](const Lifetime& one) { return offsets[one.buffer] + bytes[one.buffer] > good_enough; };
  for (std::vector<Lifetime>* order : {&by_size, &by_length}) {
    for (int tries = 0; tries < kTriesOfAnOrder; ++tries) {
      const size_t size = place(*order, bytes, offsets);
      if (binding.offsets.empty() || size < binding.arena_bytes) {
        binding.arena_bytes = size;
        binding.offsets = offsets;
      }
      if (size <= good_enough) return;
      std::ranges::stable_partition(*order, sticks_out);
    }
  }
}

}  // namespace

int64_t Binding::value(Dim dim) const { return evaluate(dim, symbols); }

std::vector<int64_t> Binding::values(const Dims& dims) const { return evaluate(dims, symbols); }

Binding bind_plan(const Plan& plan, std::vector<int64_t> symbols) {
  Binding binding{.symbols = std::move(symbols)};
  for (const Buffer& buffer : plan.buffers) {
    binding.bytes.push_back(static_cast<size_t>(element_count(binding.values(buffer.shape))) * size_of(buffer.type));
  }
  lay_out(plan, binding);
  return binding;
}

size_t live_peak(const Plan& plan, const Binding& binding) {
  return peak_of(lifetimes_of_temporaries(plan), binding.bytes, plan.steps.size());
}

}  // namespace pliant
