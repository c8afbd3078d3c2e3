#pragma once

#include <compare>
#include <vector>

#include "backends/cuda/codegen/space.h"

// A thread handles a few neighbouring points at once: its lanes. This finds what they have in common at one shape.
namespace pliant::cuda {

enum class Spread : uint8_t {
  kSame,       // one value, or one element, serves all lanes
  kPacked,     // the lanes' elements are neighbours, and aligned for one access
  kScattered,  // each lane by itself
};

/// All that generated code assumes about the sizes. Shapes with equal Lanes share a kernel.
struct Lanes {
  size_t axis = 0;
  int count = 1;
  /// The last lanes may lie past the end of the axis.
  bool ragged = false;
  /// Indices need 64 bits.
  bool wide = false;
  /// By instruction. Only a load is ever kPacked.
  std::vector<Spread> values;
  std::vector<Spread> writes;

  auto operator<=>(const Lanes&) const = default;
};

/// `count` is 1, 2, 4 or 8.
Lanes analyse_lanes(const Space& space, Sizes& sizes, size_t axis, int count);

}  // namespace pliant::cuda
