#include "backends/cpu/map/layout.h"

#include <algorithm>
#include <limits>

#include "shape/index_map.h"

namespace pliant::cpu {
namespace {

uint64_t bit_of(size_t axis) { return uint64_t{1} << axis; }

template <typename Change>
void change_dims(Program& program, Change&& change) {
  for (Instruction& instruction : program.code) {
    instruction.dim = change(instruction.dim);
    instruction.guard = change(instruction.guard);
  }
  for (Write& write : program.writes) {
    write.position = change(write.position);
    write.guard = change(write.guard);
  }
}

Dims positions_of(const Program& program) {
  Dims positions;
  for (const Write& write : program.writes) positions.push_back(write.position);
  for (const Instruction& instruction : program.code) {
    if (instruction.op == Op::kLoad) positions.push_back(instruction.dim);
  }
  return positions;
}

/// Splits axes where positions divide them, so that more positions become plain strides.
void split_axes(Layout& layout, DimPool& pool) {
  const Dims positions = positions_of(layout.program);
  const size_t rank = layout.shape.size();
  if (std::ranges::all_of(positions, [&](Dim position) { return LinearForm(position, rank).terms.empty(); })) return;
  const RefineOptions options{.axes = layout.reduces ? ~bit_of(rank - 1) : ~uint64_t{0}};
  const Refinement finer = refine(pool, Dims(layout.shape.begin(), layout.shape.end()), positions, options);
  change_dims(layout.program, Substitution::of_indices(finer.old_indices));
  layout.shape.clear();
  for (const Dim extent : finer.shape) layout.shape.push_back(extent.constant());
}

/// Every use that a program makes of its indices.
class IndexUses {
 public:
  explicit IndexUses(const Layout& layout) : shape_(layout.shape) {
    for (const Write& write : layout.program.writes)
      add_access(layout.program, write.position, write.guard, write.indirect);
    for (const Instruction& instruction : layout.program.code) {
      if (instruction.op == Op::kLoad) {
        add_access(layout.program, instruction.dim, instruction.guard,
                   instruction.args.empty() ? -1 : instruction.args[0]);
        continue;
      }
      add_irregular(instruction.dim.index_mask());
    }
  }

  /// `inner`, after the axes that continue it in every position.
  std::vector<size_t> merged_with(size_t inner, size_t axis_count) const {
    std::vector<size_t> axes = {inner};
    for (size_t axis = axis_count; axis-- > 0;) {
      if (std::ranges::count(axes, axis) != 0 || !continues(axis, axes.front())) continue;
      axes.insert(axes.begin(), axis);
      axis = axis_count;
    }
    return axes;
  }

  /// Rough cycles an element, with `axis` innermost in `columns` columns.
  double cost(size_t axis, int64_t columns) const {
    double total = 0;
    for (const LinearForm& position : positions_) {
      const int64_t stride = position.strides[axis];
      total += 8.0 / static_cast<double>(columns) + (stride == 0 || stride == 1 ? 0 : 1);
    }
    // Scattered writes cost a little more than scattered loads.
    if (positions_.front().strides[axis] != 1) total += 0.25;
    for (const uint64_t mask : irregular_) {
      if ((mask & bit_of(axis)) != 0) total += mask == bit_of(axis) ? 0.5 : 4;
    }
    return total;
  }

  bool is_irregular(size_t axis) const { return (irregular_axes_ & bit_of(axis)) != 0; }

  /// A row axis along which some position that crosses `column_axis` is adjacent.
  std::vector<size_t>::iterator find_crossing(std::vector<size_t>& row_axes, size_t column_axis) const {
    return std::ranges::find_if(row_axes, [&](size_t axis) {
      return std::ranges::any_of(positions_, [&](const LinearForm& position) {
        return position.strides[axis] == 1 && position.strides[column_axis] > 1;
      });
    });
  }

 private:
  void add_access(const Program& program, Dim position, Dim guard, int indirect) {
    positions_.emplace_back(position, shape_.size());
    for (const auto& [factor, term] : positions_.back().terms) add_irregular(term.index_mask());
    for (const Dim condition : conjuncts_of(guard)) add_irregular(condition.index_mask());
    if (indirect >= 0) add_irregular(axes_of(program, indirect));
  }

  /// Program's own masks number the axes as they were before any split.
  uint64_t axes_of(const Program& program, int number) {
    for (size_t k = instruction_axes_.size(); k <= static_cast<size_t>(number); ++k) {
      const Instruction& instruction = program.code[k];
      uint64_t mask = instruction.dim.index_mask() | instruction.guard.index_mask();
      for (const int arg : instruction.args) mask |= instruction_axes_[static_cast<size_t>(arg)];
      instruction_axes_.push_back(mask);
    }
    return instruction_axes_[static_cast<size_t>(number)];
  }

  void add_irregular(uint64_t mask) {
    irregular_.push_back(mask);
    irregular_axes_ |= mask;
  }

  bool continues(size_t outer, size_t inner) const {
    if (shape_[outer] == 1 || (irregular_axes_ & (bit_of(outer) | bit_of(inner))) != 0) return false;
    return std::ranges::all_of(positions_, [&](const LinearForm& position) {
      return position.strides[outer] == position.strides[inner] * shape_[inner];
    });
  }

  const std::vector<int64_t>& shape_;
  std::vector<LinearForm> positions_;
  /// The axes of each use that is no plain stride.
  std::vector<uint64_t> irregular_;
  uint64_t irregular_axes_ = 0;
  std::vector<uint64_t> instruction_axes_;
};

int64_t extent_of(const std::vector<int64_t>& shape, const std::vector<size_t>& axes) {
  int64_t extent = 1;
  for (const size_t axis : axes) extent *= shape[axis];
  return extent;
}

std::vector<size_t> cheapest_columns(const Layout& layout, const IndexUses& uses) {
  const size_t rank = layout.shape.size();
  const size_t free_axes = rank - (layout.reduces ? 1 : 0);
  std::vector<size_t> best;
  double best_cost = std::numeric_limits<double>::infinity();
  for (size_t axis = rank; axis-- > 0;) {
    if (layout.shape[axis] == 1) continue;
    const bool reduced = axis >= free_axes;
    const std::vector<size_t> axes = reduced || layout.ordered ? std::vector{axis} : uses.merged_with(axis, free_axes);
    if (layout.ordered && !reduced) return axes;
    const int64_t columns = extent_of(layout.shape, axes);
    // A row's reduction ends with a slow step across the lanes. Its one result is not a scattered write.
    const double cost = uses.cost(axis, columns) + (reduced ? 16.0 / static_cast<double>(columns) - 0.25 : 0);
    if (cost < best_cost) {
      best = axes;
      best_cost = cost;
    }
  }
  return best;
}

Layout make_concrete(Program program, const Dims& shape, Sizes& sizes) {
  Layout layout{.program = std::move(program), .shape = sizes.values(shape)};
  layout.reduces = std::ranges::any_of(layout.program.code, [](const Instruction& k) { return is_reduction(k.op); });
  for (const Write& write : layout.program.writes) {
    uint64_t axes = write.position.index_mask() | write.guard.index_mask();
    if (write.indirect >= 0) axes |= layout.program.code[static_cast<size_t>(write.indirect)].index_mask;
    layout.once_a_row.push_back(layout.reduces && (axes & bit_of(shape.size() - 1)) == 0);
    layout.ordered |= write.indirect >= 0;
  }
  change_dims(layout.program, [&](Dim dim) { return sizes.concrete(dim); });
  return layout;
}

void make_other_axes_rows(Layout& layout) {
  for (size_t axis = 0; axis + (layout.reduces ? 1 : 0) < layout.shape.size(); ++axis) {
    if (layout.shape[axis] != 1 && std::ranges::count(layout.column_axes, axis) == 0) layout.row_axes.push_back(axis);
  }
}

}  // namespace

LinearForm::LinearForm(Dim dim, size_t rank) : strides(rank) {
  const auto add = [&](int64_t factor, Dim term) {
    if (term.kind() == DimKind::kIndex) {
      strides[static_cast<size_t>(term.id())] += factor;
    } else {
      terms.emplace_back(factor, term);
    }
  };
  if (dim.is_constant() || dim.kind() == DimKind::kSum) {
    constant = dim.constant();
    for (size_t k = 0; k < dim.operands().size(); ++k) add(dim.coefficients()[k], dim.operands()[k]);
  } else {
    add(1, dim);
  }
}

Dims conjuncts_of(Dim guard) {
  if (guard == Dim(1)) return {};
  if (guard.kind() != DimKind::kAnd) return {guard};
  Dims conditions;
  for (const Dim operand : guard.operands()) {
    for (const Dim condition : conjuncts_of(operand)) conditions.push_back(condition);
  }
  return conditions;
}

int64_t Layout::rows() const { return extent_of(shape, row_axes); }
int64_t Layout::columns() const { return extent_of(shape, column_axes); }

Layout lay_out_map(Program program, const Dims& shape, Sizes& sizes) {
  Layout layout = make_concrete(std::move(program), shape, sizes);
  split_axes(layout, sizes.pool());
  const IndexUses uses(layout);
  layout.column_axes = cheapest_columns(layout, uses);
  make_other_axes_rows(layout);
  if (layout.ordered || layout.column_axes.empty()) return layout;
  layout.computes_columns = uses.is_irregular(layout.column_axes.back());
  const auto crossing = uses.find_crossing(layout.row_axes, layout.column_axes.back());
  if (crossing == layout.row_axes.end()) return layout;
  // The axes that continue the crossing one go along with it.
  for (const size_t axis : uses.merged_with(*crossing, layout.shape.size())) {
    const auto found = std::ranges::find(layout.row_axes, axis);
    if (found != layout.row_axes.end()) std::rotate(found, found + 1, layout.row_axes.end());
  }
  layout.transposes = true;
  return layout;
}

Layout lay_out_epilogue(Program program, const Dims& shape, Sizes& sizes) {
  Layout layout = make_concrete(std::move(program), shape, sizes);
  layout.column_axes = {shape.size() - 1};
  layout.computes_columns = IndexUses(layout).is_irregular(shape.size() - 1);
  make_other_axes_rows(layout);
  return layout;
}

}  // namespace pliant::cpu
