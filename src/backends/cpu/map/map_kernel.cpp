#include <algorithm>

#include "backends/cpu/map/tile_code.h"
#include "backends/cpu/prepare.h"
#include "backends/cpu/threads.h"

namespace pliant::cpu {
namespace {

/// A few float32 values of this many elements fit the first-level cache.
constexpr int64_t kTileElements = 2048;
/// A reduced row up to this long is held whole, and so is read once.
constexpr int64_t kLongestWholeRow = 16384;
/// Less work than this is not worth another thread.
constexpr int64_t kTaskElements = 16384;

class MapKernel final : public Kernel {
 public:
  MapKernel(const Layout& layout, int threads) : rows_(layout.rows()), columns_(layout.columns()) {
    const int64_t passes = layout.reduces && !layout.reduces_columns() ? layout.shape.back() : 1;
    int64_t width = kTileElements;
    if (layout.reduces_columns()) {
      width = kLongestWholeRow;
    } else if (layout.transposes || layout.computes_columns) {
      width = std::max<int64_t>(64, kTileElements / rows_);
    } else if (rows_ < threads && passes > 1) {
      width = std::clamp<int64_t>(columns_ * rows_ / threads, 64, kTileElements);
    }
    width = std::min(columns_, Partition::of(columns_, width, 16).largest());
    int64_t height = std::max<int64_t>(kTileElements / width, 1);
    if (layout.computes_columns && !layout.reduces_columns()) height *= 2;
    if (layout.transposes) height = round_up(height, 16);
    if (passes > 1) height = std::min(height, divide_up(rows_, threads));
    // A tile's rows are written a stretch of columns at a time, which keeps the order only for a single row.
    if (layout.ordered && (width < columns_ || layout.program.writes.size() > 1)) height = 1;
    code_ = compile_tiles(layout, std::min(height, rows_), width);
    local_.add<std::byte>(static_cast<int64_t>(code_.scratch_bytes));

    tiles_across_ = code_.loops_over_columns ? 1 : divide_up(columns_, width);
    const int64_t tiles = divide_up(rows_, code_.rows) * tiles_across_;
    const int64_t tile_work = code_.rows * (code_.loops_over_columns ? columns_ : width) * passes;
    tasks_ = Partition::of(tiles, layout.ordered ? tiles : divide_up(kTaskElements, tile_work));
  }

  void run(const Frame& frame) const override {
    parallel_for(frame, tasks_.parts, [&](int64_t task, std::byte* scratch) {
      for (int64_t k = tasks_.begin(task), end = tasks_.begin(task + 1); k < end; ++k) {
        const int64_t row = k / tiles_across_ * code_.rows;
        const int64_t column = k % tiles_across_ * code_.columns;
        const Tile tile{.rows = std::min(code_.rows, rows_ - row),
                        .columns = std::min(code_.columns, columns_ - column),
                        .first_row = row,
                        .first_column = column};
        run_tile(code_, tile, frame, scratch);
      }
    });
  }

 private:
  int64_t rows_;
  int64_t columns_;
  TileCode code_;
  int64_t tiles_across_ = 1;
  Partition tasks_;
};

}  // namespace

KernelMaker prepare(const StepContext& context, const Map& /*map*/) {
  return [program = make_program(context.plan, context.step), &step = context.step,
          &machine = context.machine](Sizes& sizes) {
    return std::make_unique<MapKernel>(lay_out_map(program, step.shape, sizes), machine.threads);
  };
}

}  // namespace pliant::cpu
