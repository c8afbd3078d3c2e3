#include "backends/cpu/products/gemm_kernel.h"

#include <algorithm>
#include <limits>

#include "backends/cpu/simd/gemm.h"
#include "backends/cpu/tune.h"

namespace pliant::cpu {

GemmKernel::GemmKernel(const GemmShape& shape, std::shared_ptr<const PackedMatrix> packed, const Layout& epilogue,
                       const Machine& machine)
    : shape_(shape), packed_(std::move(packed)), lanes_(machine.vectors.lanes) {
  choose_blocks(machine);
  left_stride_ = round_up(std::min(depths_.largest(), shape.depth), 16);
  results_stride_ = std::min(columns_.largest(), round_up(shape.columns, lanes_));
  if (shape.copies_left) left_room_ = local_.add<float>(rows_.largest() * left_stride_);
  if (!packed_) right_room_ = local_.add<float>(depths_.largest() * columns_.unit);
  results_ = local_.add<float>(rows_.largest() * results_stride_);
  epilogue_.emplace(epilogue, results_stride_, local_);
}

void GemmKernel::choose_blocks(const Machine& machine) {
  const int64_t panel = machine.vectors.panel_width;
  depths_ = Partition::of(shape_.depth, tune("KC", machine.cache_floats >= (1 << 18) ? 512 : 256), shape_.depth_unit);
  const int64_t depth = std::min(depths_.largest(), shape_.depth);
  // A block of the left matrix and the block of results stay in the cache while the right matrix streams past. If the
  // right matrix can stay too, small blocks cost nothing, and their results need not leave the first level.
  const bool right_stays = packed_ && shape_.depth * shape_.columns <= machine.cache_floats / 3;
  const int64_t room = right_stays ? tune("SMALL", 8192) : machine.cache_floats * tune("ROOM", 50) / 100;
  // What fetching a row or a column costs, in multiplications by it.
  const double row_cost = shape_.copies_left ? 48 : 24;
  const double column_cost = right_stays ? 1 : (packed_ ? tune("COLCOST", 16) : 48);

  double best = std::numeric_limits<double>::infinity();
  for (int64_t width = std::min<int64_t>(round_up(shape_.columns, panel), 1024); width > 0; width -= panel) {
    const Partition columns = Partition::of(shape_.columns, width, panel);
    if (columns.largest() != width) continue;
    const Partition fewest = Partition::of(
        shape_.rows, std::max<int64_t>(room / (std::min(width, shape_.columns) + depth), 4 * kTileRows), kTileRows);
    for (Partition rows = fewest; rows.parts <= std::min(fewest.parts + machine.threads, rows.units()); ++rows.parts) {
      const double height = static_cast<double>(shape_.rows) / static_cast<double>(rows.parts);
      const double breadth = static_cast<double>(shape_.columns) / static_cast<double>(columns.parts);
      const int64_t rounds = divide_up(shape_.count * rows.parts * columns.parts, machine.threads);
      // The thread that ends last had the largest block.
      const double excess =
          static_cast<double>(std::min(rows.largest(), shape_.rows) * std::min(width, shape_.columns)) -
          height * breadth;
      const double cost =
          static_cast<double>(rounds) * (height * breadth + row_cost * height + column_cost * breadth) + excess;
      if (cost >= best) continue;
      best = cost;
      rows_ = rows;
      columns_ = columns;
    }
  }
}

void GemmKernel::run(const Frame& frame) const {
  parallel_for(frame, shape_.count * rows_.parts * columns_.parts,
               [&](int64_t task, std::byte* scratch) { run_block(frame, task, scratch); });
}

/// The packed weights that this thread will most likely want after `panel`.
Upcoming GemmKernel::panel_after(const BlockRange& panel, int64_t depth_part, int64_t column_part) const {
  int64_t column = panel.first + columns_.unit;
  if (column >= columns_.begin(column_part + 1)) {
    depth_part = (depth_part + 1) % depths_.parts;
    column = columns_.begin(depth_part > 0 ? column_part : (column_part + 1) % columns_.parts);
  }
  return {packed_->at(shape_.side_by_side ? panel.product : 0, column, depths_.begin(depth_part)),
          depths_.size(depth_part) * packed_->width_at(column) * static_cast<int64_t>(sizeof(float))};
}

void GemmKernel::run_block(const Frame& frame, int64_t task, std::byte* scratch) const {
  const int64_t column_part = task % columns_.parts;
  task /= columns_.parts;
  // Groups share their rows of input, so they follow one another.
  const int64_t product = shape_.side_by_side ? task % shape_.count : task / rows_.parts;
  const int64_t row_part = shape_.side_by_side ? task / shape_.count : task % rows_.parts;
  const int64_t first_row = rows_.begin(row_part);
  const int64_t height = rows_.size(row_part);
  const int64_t first_column = columns_.begin(column_part);
  const int64_t end_column = columns_.begin(column_part + 1);
  const Tile block{.rows = height,
                   .columns = end_column - first_column,
                   .first_row = first_row + (shape_.side_by_side ? 0 : product * shape_.rows),
                   .first_column = first_column + (shape_.side_by_side ? product * shape_.columns : 0),
                   .results = place_in<float>(scratch, results_),
                   .results_stride = results_stride_};
  const std::optional<Finish> finish = epilogue_->as_finish(frame);

  Lookahead lookahead;
  if (column_part + 1 == columns_.parts && row_part + 1 < rows_.parts && product + 1 == shape_.count) {
    look_ahead(frame, first_row + height, rows_.size(row_part + 1), lookahead);
    lookahead.spread_over(depths_.parts * divide_up(block.columns, columns_.unit) * divide_up(height, kTileRows));
  }

  for (int64_t part = 0; part < depths_.parts; ++part) {
    const int64_t first_depth = depths_.begin(part);
    const int64_t depth = depths_.size(part);
    const Rows a = left(frame, {product, first_row, height, first_depth, depth}, place_in<float>(scratch, left_room_),
                        left_stride_);
    for (int64_t column = first_column; column < end_column; column += columns_.unit) {
      const BlockRange panel{product, column, std::min(columns_.unit, end_column - column), first_depth, depth};
      PanelProduct work{.rows = height,
                        .depth = depth,
                        .width = round_up(panel.count, lanes_),
                        .a = a.data,
                        .a_stride = a.stride,
                        .c = block.results + (column - first_column),
                        .c_stride = results_stride_,
                        .accumulate = part > 0,
                        .lookahead = &lookahead,
                        .finish = finish && part + 1 == depths_.parts ? &*finish : nullptr,
                        .first_row = block.first_row,
                        .first_column = block.first_column + (column - first_column),
                        .columns = panel.count};
      if (packed_) {
        work.b = packed_->at(shape_.side_by_side ? product : 0, column, first_depth);
        work.upcoming = panel_after(panel, part, column_part);
      } else {
        auto* room = place_in<float>(scratch, right_room_);
        if (panel.count < work.width) std::fill_n(room, depth * work.width, 0.0F);
        copy_right(frame, panel, room, work.width);
        work.b = room;
      }
      multiply(work);
    }
  }
  if (!finish) epilogue_->run(block, frame, scratch);
}

}  // namespace pliant::cpu
