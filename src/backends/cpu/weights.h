#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "backends/cpu/kernel.h"
#include "backends/cpu/machine.h"
#include "backends/cpu/mapped_files.h"
#include "plan/plan.h"

namespace pliant::cpu {

/// Matrices of depth x columns, one for each group, cut into panels of columns. A panel's rows are adjacent, and are
/// filled up with zeros to whole vectors. It does not depend on the sizes that a model is run at.
struct PackedMatrix {
  int64_t groups = 1;
  int64_t depth = 0;
  int64_t columns = 0;
  int64_t padded_columns = 0;
  int64_t panel_width = 0;
  std::shared_ptr<void> memory;

  int64_t width_at(int64_t column) const { return std::min(panel_width, padded_columns - column); }
  /// Row `row` of the panel that starts at `column`.
  float* at(int64_t group, int64_t column, int64_t row = 0) const {
    return static_cast<float*>(memory.get()) + (group * padded_columns + column) * depth + row * width_at(column);
  }
  size_t bytes() const { return static_cast<size_t>(groups * padded_columns * depth) * sizeof(float); }
};

/// Whether `view` is a fixed part of a constant, and not empty.
bool can_pack(const Plan& plan, const View& view);

/// Owns the forms in which kernels read a plan's constants.
class Weights {
 public:
  Weights(Plan& plan, const Machine& machine, Team& team)
      : plan_(plan), machine_(machine), team_(team), kept_(plan.buffers.size()) {}

  /// Packs a view of shape [groups * columns, depth...]. Equal views share their result.
  std::shared_ptr<const PackedMatrix> pack(const View& view, int64_t groups);
  /// Makes a constant's own elements readable in place: aligned, and of its buffer's type. Other buffers are ignored.
  void keep(BufferId id);
  /// Lets go of the constants that were not kept.
  void drop_originals();

  size_t bytes() const { return bytes_; }

 private:
  Plan& plan_;
  const Machine& machine_;
  Team& team_;
  std::vector<bool> kept_;
  std::vector<std::pair<View, std::shared_ptr<const PackedMatrix>>> packed_;
  MappedFiles files_;
  size_t bytes_ = 0;
};

}  // namespace pliant::cpu
