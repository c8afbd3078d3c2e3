#pragma once

#include <memory>
#include <optional>

#include "backends/cpu/machine.h"
#include "backends/cpu/products/epilogue.h"
#include "backends/cpu/threads.h"
#include "backends/cpu/weights.h"

namespace pliant::cpu {

/// `count` products of rows x depth by depth x columns.
struct GemmShape {
  int64_t count = 1;
  int64_t rows = 0;
  int64_t depth = 0;
  int64_t columns = 0;
  /// Whether the products lie side by side in the step's last axis, as a convolution's groups do, or one below another.
  bool side_by_side = false;
  /// Whether the left matrix is copied on its way in.
  bool copies_left = false;
};

/// A block of one product's operand.
struct BlockRange {
  int64_t product = 0;
  /// Rows of the left matrix, or columns of the right one.
  int64_t first = 0;
  int64_t count = 0;
  int64_t first_depth = 0;
  int64_t depth = 0;
};

struct Rows {
  const float* data = nullptr;
  int64_t stride = 0;
};

/// Products in blocks that fit a core's cache, with the epilogue run on each block. A subclass says where the operands
/// are.
class GemmKernel : public Kernel {
 public:
  void run(const Frame& frame) const final;

 protected:
  /// `packed` is the right matrix, or null if `copy_right` gives it.
  GemmKernel(const GemmShape& shape, std::shared_ptr<const PackedMatrix> packed, const Layout& epilogue,
             const Machine& machine);

  /// Finds a block of the left matrix. If the shape says so, it may be copied to `room`, whose rows are `stride` apart.
  virtual Rows left(const Frame& frame, const BlockRange& block, float* room, int64_t stride) const = 0;
  /// Copies a block of the right matrix to rows that are `stride` apart.
  virtual void copy_right(const Frame& /*frame*/, const BlockRange& /*block*/, float* /*room*/,
                          int64_t /*stride*/) const {}

  /// Adds the memory that `left` will copy for these rows, at any depth.
  virtual void look_ahead(const Frame& /*frame*/, int64_t /*first_row*/, int64_t /*rows*/,
                          Lookahead& /*lookahead*/) const {}

 private:
  /// One block of one product.
  struct Task {
    int64_t product = 0;
    int64_t first_row = 0;
    int64_t column_part = 0;
    /// The same block in the step's own rows and columns.
    Tile tile;
  };

  int64_t task_count() const { return shape_.count * rows_.parts * columns_.parts; }
  void choose_blocks(const Machine& machine);
  Task task_at(int64_t number, std::byte* scratch) const;
  void plan_lookahead(const Frame& frame, const Task& task, const Task& next, Lookahead& lookahead) const;
  void run_block(const Frame& frame, int64_t number, std::byte* scratch) const;
  const float* right(const Frame& frame, const BlockRange& panel, std::byte* scratch) const;
  Upcoming panel_after(const BlockRange& panel, int64_t depth_part, int64_t column_part) const;

  GemmShape shape_;
  std::shared_ptr<const PackedMatrix> packed_;
  int64_t lanes_;

  /// Whether the whole right matrix stays in a core's cache.
  bool right_stays_;
  Partition rows_;
  Partition columns_;
  Partition depths_;
  std::optional<Epilogue> epilogue_;
  int64_t left_stride_ = 0;
  int64_t results_stride_ = 0;
  size_t left_room_ = 0;
  size_t right_room_ = 0;
  size_t results_ = 0;
};

}  // namespace pliant::cpu
