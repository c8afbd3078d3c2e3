#include <algorithm>
#include <optional>

#include "backends/cpu/map/layout.h"
#include "backends/cpu/prepare.h"
#include "backends/cpu/products/matrices.h"
#include "backends/cpu/simd/attention.h"
#include "backends/cpu/simd/elementwise.h"
#include "backends/cpu/threads.h"

namespace pliant::cpu {
namespace {

/// A block's scores for one panel of queries fit the first-level cache.
constexpr int64_t kMostKeys = 72;
/// Queries that share one copy of each block of keys and values.
constexpr int64_t kMostQueries = 256;

View output_view(const Plan& plan, const Step& step, Sizes& sizes) {
  const Expr& place = step.stores[0].place;
  const LinearForm form(sizes.concrete(plan.position(place)), step.shape.size());
  return {place->buffer, form.constant, step.shape, Dims(form.strides.begin(), form.strides.end())};
}

/// A task takes some of one head's queries past all of its keys, with a running softmax.
class AttentionKernel final : public Kernel {
 public:
  AttentionKernel(const Attention& attention, const View& output, Sizes& sizes, const Machine& machine)
      : q_(attention.q, sizes),
        k_(attention.k, sizes),
        v_(attention.v, sizes),
        out_(output, sizes),
        grid_(attention.positions),
        scale_(attention.scale),
        panel_width_(machine.vectors.panel_width),
        queries_(Partition::of(q_.rows(), kMostQueries, machine.vectors.lanes)),
        keys_(Partition::of(k_.rows(), kMostKeys, kTileRows)) {
    if (attention.bias) bias_.emplace(*attention.bias, sizes);
    // With few heads, smaller blocks of queries keep every thread busy.
    const int64_t parts_wanted = machine.threads == 1 ? 1 : divide_up(4 * machine.threads, q_.count());
    queries_.parts = std::max(queries_.parts, std::min(parts_wanted, divide_up(q_.rows(), panel_width_)));

    const int64_t grid_rows = grid_ ? grid_->height + grid_->width : 0;
    panel_floats_ = (q_.columns() + v_.columns() + 2 + grid_rows) * panel_width_;
    panels_ = local_.add<float>(divide_up(queries_.largest(), panel_width_) * panel_floats_);
    key_room_ = local_.add<float>(keys_.largest() * k_.columns());
    value_room_ = local_.add<float>(keys_.largest() * v_.columns());
    scores_ = local_.add<float>(std::max(keys_.largest(), 2 * grid_rows) * panel_width_);
    for (int64_t key = 0; grid_ && key < k_.rows(); ++key) {
      key_rows_.push_back(static_cast<int32_t>(key / grid_->width));
      key_columns_.push_back(static_cast<int32_t>(key % grid_->width));
    }
  }

  void run(const Frame& frame) const override {
    parallel_for(frame, q_.count() * queries_.parts, [&](int64_t task, std::byte* scratch) {
      run_block(frame, task / queries_.parts, task % queries_.parts, scratch);
    });
  }

 private:
  struct Panel : QueryPanel {
    int64_t first = 0;
    int64_t count = 0;
  };

  /// Calls `action` on each panel of a block of queries.
  template <typename Action>
  void for_each_panel(int64_t part, std::byte* scratch, const Action& action) const {
    const Partition panels = Partition::of(queries_.size(part), panel_width_, queries_.unit);
    for (int64_t k = 0; k < panels.parts; ++k) {
      Panel panel;
      panel.first = queries_.begin(part) + panels.begin(k);
      panel.count = panels.size(k);
      panel.width = round_up(panel.count, queries_.unit);
      panel.queries = place_in<float>(scratch, panels_) + k * panel_floats_;
      panel.outputs = panel.queries + q_.columns() * panel.width;
      panel.peaks = panel.outputs + v_.columns() * panel.width;
      panel.totals = panel.peaks + panel.width;
      if (grid_) {
        panel.row_terms = panel.totals + panel.width;
        panel.column_terms = panel.row_terms + grid_->height * panel.width;
      }
      action(panel);
    }
  }

  /// terms[key's coordinate][query] = query . table[query's coordinate - key's coordinate + size - 1]
  void make_terms(const Panel& panel, const float* table, int64_t size, const int32_t* coordinates, float* terms,
                  float* room) const {
    const auto [lowest, highest] = std::minmax_element(coordinates, coordinates + panel.count);
    multiply({.rows = *highest - *lowest + size,
              .depth = q_.columns(),
              .width = panel.width,
              .a = table + *lowest * q_.columns(),
              .a_stride = q_.columns(),
              .b = panel.queries,
              .c = room,
              .c_stride = panel.width});
    const int64_t width = panel.width;
    for (int64_t query = 0; query < width; ++query) {
      const int64_t shift = query < panel.count ? coordinates[query] - *lowest : 0;
      const float* from = room + (shift + size - 1) * width + query;
      for (int64_t key = 0; key < size; ++key) terms[key * width + query] = from[-key * width];
    }
  }

  void start(const Frame& frame, int64_t head, const Panel& panel, float* room) const {
    if (panel.count < panel.width) std::fill_n(panel.queries, q_.columns() * panel.width, 0.0F);
    transpose(q_.at(frame, head, panel.first), q_.row_stride(), panel.queries, panel.width, panel.count, q_.columns());
    if (grid_) {
      // Queries lie on the keys' grid.
      make_terms(panel, frame.floats(grid_->rows), grid_->height, &key_rows_[panel.first], panel.row_terms, room);
      make_terms(panel, frame.floats(grid_->columns), grid_->width, &key_columns_[panel.first], panel.column_terms,
                 room);
    }
    start_attention(panel, q_.columns(), v_.columns(), scale_);
  }

  /// What follows a block of keys: the next one. After the last come the outputs, and most likely the next task.
  void look_ahead(const Frame& frame, int64_t head, int64_t part, int64_t key_part, Lookahead& lookahead) const {
    const auto add = [&](const Matrices& matrices, int64_t number, int64_t first, int64_t count) {
      lookahead.add(matrices.at(frame, number, first), count, matrices.columns(), matrices.row_stride());
    };
    const bool is_last = key_part + 1 == keys_.parts;
    const int64_t next_part = (part + 1) % queries_.parts;
    const int64_t next_head = next_part == 0 ? head + 1 : head;
    const int64_t next_keys = is_last ? 0 : key_part + 1;
    add(k_, is_last ? next_head : head, keys_.begin(next_keys), keys_.size(next_keys));
    add(v_, is_last ? next_head : head, keys_.begin(next_keys), keys_.size(next_keys));
    if (is_last) add(out_, head, queries_.begin(part), queries_.size(part));
    if (key_part == std::max<int64_t>(keys_.parts - 2, 0))
      add(q_, next_head, queries_.begin(next_part), queries_.size(next_part));
    const int64_t turns = divide_up(keys_.size(key_part), kTileRows) + divide_up(v_.columns(), kTileRows);
    lookahead.spread_over(turns * divide_up(queries_.size(part), panel_width_));
  }

  void run_block(const Frame& frame, int64_t head, int64_t part, std::byte* scratch) const {
    auto* scores = place_in<float>(scratch, scores_);
    auto* keys = place_in<float>(scratch, key_room_);
    auto* values = place_in<float>(scratch, value_room_);
    for_each_panel(part, scratch, [&](const Panel& panel) { start(frame, head, panel, scores); });
    for (int64_t key_part = 0; key_part < keys_.parts; ++key_part) {
      const int64_t first = keys_.begin(key_part);
      const KeyBlock block{.count = keys_.size(key_part),
                           .head_size = k_.columns(),
                           .value_size = v_.columns(),
                           .keys = keys,
                           .values = values,
                           .rows = grid_ ? &key_rows_[first] : nullptr,
                           .columns = grid_ ? &key_columns_[first] : nullptr,
                           .scores = scores,
                           .has_bias = bias_.has_value()};
      // A head's rows are often a multiple of 4 KB apart, where they would all compete for one set of the cache.
      copy_rows(k_.at(frame, head, first), k_.row_stride(), keys, block.head_size, block.count, block.head_size);
      copy_rows(v_.at(frame, head, first), v_.row_stride(), values, block.value_size, block.count, block.value_size);
      Lookahead lookahead;
      look_ahead(frame, head, part, key_part, lookahead);
      for_each_panel(part, scratch, [&](const Panel& panel) {
        if (bias_) {
          if (panel.count < panel.width) std::fill_n(scores, block.count * panel.width, 0.0F);
          copy_matrix(bias_->at(frame, head, panel.first, first), bias_->column_stride(), bias_->row_stride(), scores,
                      panel.width, block.count, panel.count);
        }
        attend(panel, block, lookahead);
      });
    }
    for_each_panel(part, scratch, [&](const Panel& panel) {
      finish_attention(panel, v_.columns());
      transpose(panel.outputs, panel.width, out_.at(frame, head, panel.first), out_.row_stride(), v_.columns(),
                panel.count);
    });
  }

  Matrices q_;
  Matrices k_;
  Matrices v_;
  Matrices out_;
  std::optional<Matrices> bias_;
  std::optional<RelativePositions> grid_;
  std::vector<int32_t> key_rows_;
  std::vector<int32_t> key_columns_;
  float scale_;
  int64_t panel_width_;
  Partition queries_;
  Partition keys_;
  int64_t panel_floats_ = 0;
  size_t panels_ = 0;
  size_t key_room_ = 0;
  size_t value_room_ = 0;
  size_t scores_ = 0;
};

}  // namespace

KernelMaker prepare(const StepContext& context, const Attention& attention) {
  for (const BufferId id : buffers_read(context.step)) context.weights.keep(id);
  return [&attention, &plan = context.plan, &step = context.step, &machine = context.machine](Sizes& sizes) {
    return std::make_unique<AttentionKernel>(attention, output_view(plan, step, sizes), sizes, machine);
  };
}

}  // namespace pliant::cpu
