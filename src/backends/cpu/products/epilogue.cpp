#include "backends/cpu/products/epilogue.h"

#include <algorithm>

namespace pliant::cpu {
namespace {

constexpr int64_t kTileElements = 3072;

}  // namespace

Epilogue::Epilogue(const Layout& layout, int64_t columns, ScratchLayout& local) : common_(as_common_epilogue(layout)) {
  if (common_) return;
  code_ = compile_tiles(layout, std::max<int64_t>(kTileElements / columns, 1), columns);
  scratch_ = local.add<std::byte>(static_cast<int64_t>(code_.scratch_bytes));
}

void Epilogue::run(const Tile& tile, const Frame& frame, std::byte* scratch) const {
  if (common_) return finish_tile(common_->in(frame), tile);
  for (int64_t row = 0; row < tile.rows; row += code_.rows) {
    Tile part = tile;
    part.rows = std::min(code_.rows, tile.rows - row);
    part.first_row += row;
    part.results += row * tile.results_stride;
    if (part.row_numbers != nullptr) part.row_numbers += row;
    run_tile(code_, part, frame, scratch + scratch_);
  }
}

}  // namespace pliant::cpu
