#include "backends/cpu/products/epilogue.h"

#include <algorithm>

namespace pliant::cpu {
namespace {

constexpr int64_t kTileElements = 4096;
/// For index arithmetic along the columns, which is then done for more rows at once.
constexpr int64_t kNarrowTile = 64;

}  // namespace

Epilogue::Epilogue(const Layout& layout, int64_t columns, ScratchLayout& local) : common_(as_common_epilogue(layout)) {
  if (common_) return;
  if (layout.computes_columns) columns = std::min(columns, kNarrowTile);
  code_ = compile_tiles(layout, std::max<int64_t>(kTileElements / columns, 1), columns);
  scratch_ = local.add<std::byte>(static_cast<int64_t>(code_.scratch_bytes));
}

void Epilogue::run(const Tile& tile, const Frame& frame, std::byte* scratch) const {
  if (common_) return finish_tile(common_->in(frame), tile);
  for (int64_t row = 0; row < tile.rows; row += code_.rows) {
    for (int64_t column = 0; column < tile.columns; column += code_.columns) {
      Tile part = tile;
      part.columns = std::min(code_.columns, tile.columns - column);
      part.first_column += column;
      part.rows = std::min(code_.rows, tile.rows - row);
      part.first_row += row;
      part.results += row * tile.results_stride + column;
      if (part.row_numbers != nullptr) part.row_numbers += row;
      run_tile(code_, part, frame, scratch + scratch_);
    }
  }
}

}  // namespace pliant::cpu
