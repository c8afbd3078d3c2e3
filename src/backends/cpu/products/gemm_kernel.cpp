#include "backends/cpu/products/gemm_kernel.h"

#include <algorithm>
#include <limits>

#include "backends/cpu/simd/gemm.h"

namespace pliant::cpu {

GemmKernel::GemmKernel(const GemmShape& shape, std::shared_ptr<const PackedMatrix> packed, const Layout& epilogue,
                       const Machine& machine)
    : shape_(shape),
      packed_(std::move(packed)),
      lanes_(machine.vectors.lanes),
      right_stays_(packed_ && shape.depth * shape.columns <= machine.cache_floats / 3) {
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
  depths_ = Partition::of(shape_.depth, machine.cache_floats >= (1 << 18) ? 512 : 256, 16);
  const int64_t depth = std::min(depths_.largest(), shape_.depth);
  // A block of the left matrix and the block of results stay in the cache while the right matrix streams past. If the
  // right matrix can stay too, small blocks cost nothing, and their results need not leave the first level.
  const int64_t room = right_stays_ ? 8192 : machine.cache_floats / 2;
  // What fetching a row or a column costs, in multiplications by it.
  const double row_cost = shape_.copies_left ? 48 : 24;
  const double column_cost = right_stays_ ? 1 : (packed_ ? 16 : 48);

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
  parallel_for(frame, task_count(), [&](int64_t task, std::byte* scratch) { run_block(frame, task, scratch); });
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

GemmKernel::Task GemmKernel::task_at(int64_t number, std::byte* scratch) const {
  const int64_t column_part = number % columns_.parts;
  number /= columns_.parts;
  // Groups share their rows of input, so they follow one another.
  const int64_t product = shape_.side_by_side ? number % shape_.count : number / rows_.parts;
  const int64_t row_part = shape_.side_by_side ? number / shape_.count : number % rows_.parts;
  const int64_t first_row = rows_.begin(row_part);
  return {product,
          first_row,
          column_part,
          {.rows = rows_.size(row_part),
           .columns = columns_.size(column_part),
           .first_row = first_row + (shape_.side_by_side ? 0 : product * shape_.rows),
           .first_column = columns_.begin(column_part) + (shape_.side_by_side ? product * shape_.columns : 0),
           .results = place_in<float>(scratch, results_),
           .results_stride = results_stride_}};
}

void GemmKernel::plan_lookahead(const Frame& frame, const Task& task, const Task& next, Lookahead& lookahead) const {
  if (next.first_row != task.first_row) look_ahead(frame, next.first_row, next.tile.rows, lookahead);
  // Small blocks leave room in the cache for all of the next one's outputs and residuals.
  if (const std::optional<Finish> finish = epilogue_->as_finish(frame); finish && right_stays_) {
    finish->for_each_full_plane([&](const Plane& plane) {
      lookahead.add(plane.at(next.tile.first_row, next.tile.first_column), next.tile.rows, next.tile.columns,
                    plane.stride);
    });
  }
  lookahead.spread_over(depths_.parts * divide_up(task.tile.columns, columns_.unit) *
                        divide_up(task.tile.rows, kTileRows));
}

void GemmKernel::run_block(const Frame& frame, int64_t number, std::byte* scratch) const {
  const Task task = task_at(number, scratch);
  const Tile& tile = task.tile;
  const int64_t first_column = columns_.begin(task.column_part);
  const std::optional<Finish> finish = epilogue_->as_finish(frame);
  Lookahead lookahead;
  if (number + 1 < task_count()) plan_lookahead(frame, task, task_at(number + 1, scratch), lookahead);

  for (int64_t part = 0; part < depths_.parts; ++part) {
    const int64_t first_depth = depths_.begin(part);
    const int64_t depth = depths_.size(part);
    const Rows a = left(frame, {task.product, task.first_row, tile.rows, first_depth, depth},
                        place_in<float>(scratch, left_room_), left_stride_);
    for (int64_t column = 0; column < tile.columns; column += columns_.unit) {
      const BlockRange panel{task.product, first_column + column, std::min(columns_.unit, tile.columns - column),
                             first_depth, depth};
      multiply({.rows = tile.rows,
                .depth = depth,
                .width = round_up(panel.count, lanes_),
                .a = a.data,
                .a_stride = a.stride,
                .b = right(frame, panel, scratch),
                .c = tile.results + column,
                .c_stride = results_stride_,
                .accumulate = part > 0,
                .upcoming = packed_ ? panel_after(panel, part, task.column_part) : Upcoming(),
                .lookahead = &lookahead,
                .finish = finish && part + 1 == depths_.parts ? &*finish : nullptr,
                .first_row = tile.first_row,
                .first_column = tile.first_column + column,
                .columns = panel.count,
                .finish_is_fetched = right_stays_});
    }
  }
  if (!finish) epilogue_->run(tile, frame, scratch);
}

const float* GemmKernel::right(const Frame& frame, const BlockRange& panel, std::byte* scratch) const {
  if (packed_) return packed_->at(shape_.side_by_side ? panel.product : 0, panel.first, panel.first_depth);
  auto* room = place_in<float>(scratch, right_room_);
  const int64_t width = round_up(panel.count, lanes_);
  if (panel.count < width) std::fill_n(room, panel.depth * width, 0.0F);
  copy_right(frame, panel, room, width);
  return room;
}

}  // namespace pliant::cpu
