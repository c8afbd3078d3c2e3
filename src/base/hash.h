#pragma once

#include <cstddef>
#include <cstdint>

namespace pliant {

/// Folds `value` into a running hash. The same in every run.
template <typename T>
size_t mix_hash(size_t hash, T value) {
  const uint64_t mixed = (hash ^ static_cast<uint64_t>(value)) * 0x9e3779b97f4a7c15U + 0x632be59bd9b4e019U;
  return mixed ^ (mixed >> 29);
}

}  // namespace pliant
