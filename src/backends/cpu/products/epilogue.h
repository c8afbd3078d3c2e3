#pragma once

#include "backends/cpu/kernel.h"
#include "backends/cpu/map/tile_code.h"
#include "backends/cpu/products/common_epilogue.h"

namespace pliant::cpu {

/// A product's stores, run on its results while they are still in the cache.
class Epilogue {
 public:
  /// For tiles of up to `columns` columns. It takes its scratch memory from `local`.
  Epilogue(const Layout& layout, int64_t columns, ScratchLayout& local);

  /// The tile may have any number of rows.
  void run(const Tile& tile, const Frame& frame, std::byte* scratch) const;
  /// Its quick form, if it has one.
  std::optional<Finish> as_finish(const Frame& frame) const {
    return common_ ? std::optional(common_->in(frame)) : std::nullopt;
  }

 private:
  std::optional<CommonEpilogue> common_;
  TileCode code_;
  size_t scratch_ = 0;
};

}  // namespace pliant::cpu
