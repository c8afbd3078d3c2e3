#pragma once

#include <optional>
#include <span>

#include "shape/dim.h"

namespace pliant {

/// From the size `from` on, an answer repeats every `period` sizes. So the sizes below `from + period` tell it for all.
struct Periodicity {
  int64_t from = 1;
  int64_t period = 1;
};

/// What holds for two answers at once; nothing if the period is too long to be of use.
std::optional<Periodicity> combined(std::optional<Periodicity> a, std::optional<Periodicity> b);

/// Proves how the answer to "do all `conditions` hold?" repeats as `symbol` grows and the other symbols stay at
/// `point`. There is no proof where the symbol passes through floating point, a divisor or a square.
std::optional<Periodicity> prove_periodicity(const Dims& conditions, int symbol, std::span<const int64_t> point);

}  // namespace pliant
