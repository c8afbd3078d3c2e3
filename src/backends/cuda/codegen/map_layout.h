#pragma once

#include "backends/cuda/codegen/lanes.h"
#include "backends/cuda/target.h"
#include "runtime/binding.h"

namespace pliant::cuda {

/// How the points of a Map are dealt out to threads. Shapes with equal layouts share a kernel.
struct MapLayout {
  Lanes lanes;
  /// Runs of lanes for each thread. In a row kernel, 0 stands for a loop.
  int items = 1;

  /// Where the loads are contiguous along another axis than the stores, a warp covers a tile: `tile_width` runs along
  /// the lanes' axis, and then steps along `cross_axis`. Both sides then touch whole sectors.
  int cross_axis = -1;
  int tile_width = 1;

  /// Row kernels: see Teams in kernels/reduce.cuh. Other kernels have one team.
  int team_size = 256;
  int teams = 1;
  bool interleaved = false;

  auto operator<=>(const MapLayout&) const = default;
};

MapLayout choose_layout(const Space& space, Sizes& sizes, const Binding& binding, const Target& target);
/// The same at every shape whose indices are as wide, and several times slower than the one chosen.
MapLayout plain_layout(const Space& space, Sizes& sizes);

}  // namespace pliant::cuda
