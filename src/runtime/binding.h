#pragma once

#include <cstdint>
#include <vector>

#include "plan/plan.h"

namespace pliant {

constexpr size_t kArenaAlignment = 256;
constexpr size_t aligned(size_t bytes) { return (bytes + kArenaAlignment - 1) / kArenaAlignment * kArenaAlignment; }

/// A plan's sizes at one set of input shapes. It holds offsets, not addresses, so that contexts can share it.
struct Binding {
  std::vector<int64_t> symbols;
  /// By buffer: its size, and for a temporary its place in the arena.
  std::vector<size_t> bytes;
  std::vector<size_t> offsets;
  size_t arena_bytes = 0;

  int64_t value(Dim dim) const;
  std::vector<int64_t> values(const Dims& dims) const;
};

/// Evaluates the buffers' sizes and lays the temporaries out by liveness: two share memory only if the last step that
/// uses one comes before the first step that writes the other.
Binding bind_plan(const Plan& plan, std::vector<int64_t> symbols);

/// The most bytes that temporaries hold at any one step: what a perfect arena would need.
size_t live_peak(const Plan& plan, const Binding& binding);

}  // namespace pliant
