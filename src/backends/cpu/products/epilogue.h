#pragma once

#include "backends/cpu/kernel.h"
#include "backends/cpu/map/tile_code.h"

namespace pliant::cpu {

/// A product's stores, run on its results while they are still in the cache.
class Epilogue {
 public:
  /// For tiles of up to `columns` columns. It takes its scratch memory from `local`.
  Epilogue(const Layout& layout, int64_t columns, ScratchLayout& local);

  /// The tile may have any number of rows.
  void run(const Tile& tile, const Frame& frame, std::byte* scratch) const;

 private:
  TileCode code_;
  size_t scratch_;
};

}  // namespace pliant::cpu
