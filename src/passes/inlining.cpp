#include "passes/inlining.h"

#include "passes/editing.h"

namespace pliant {
namespace {

/// Moves a load's data-dependent offsets through a view, to the one axis of its source that each belongs to.
std::optional<Expr> through_view(const Expr& source, const std::vector<int>& store_axes, const Expr& load,
                                 ExprNode moved) {
  for (size_t k = 0; k < load->args.size(); ++k) {
    for (size_t axis = 0; axis < store_axes.size(); ++axis) {
      if (store_axes[axis] != static_cast<int>(load->axes[k])) continue;
      if (source->dim.uses_axis(axis)) return std::nullopt;
      for (size_t to = 0; to < source->indices.size(); ++to) {
        if (!source->indices[to].uses_axis(axis)) continue;
        const std::optional<Dim> stride = stride_along(source->indices[to], axis);
        if (!stride) return std::nullopt;
        moved.axes.push_back(to);
        moved.args.push_back(load->args[k] * dim_expr(*stride));
      }
    }
  }
  return rebuild(std::move(moved));
}

}  // namespace

std::optional<Expr> inlined(const Plan& plan, const Step& producer, const Expr& load, Dim row) {
  const std::optional<std::vector<int>> axes = plain_store_axes(producer);
  if (!axes) return std::nullopt;
  const Expr& value = producer.stores[0].value;
  // Where the guard is false the indices mean nothing, and must not be checked.
  if (load->dim != 1 && contains(value, [](const Expr& expr) { return expr->op == Op::kCheckIndex; }))
    return std::nullopt;

  Dims indices;
  for (size_t axis = 0; axis < axes->size(); ++axis) {
    const Dim unstored = producer.shape[axis] == 1 ? 0 : row;
    indices.push_back((*axes)[axis] >= 0 ? load->indices[static_cast<size_t>((*axes)[axis])] : unstored);
  }
  Expr moved = guard_loads(plan, substitute_indices(value, std::move(indices)), load->dim);
  if (load->args.empty()) return moved;
  if (value->op != Op::kLoad || !value->args.empty() || moved->op != Op::kLoad) return std::nullopt;
  // An offset into an axis of size 1 has nowhere to go, but its check must stay.
  const std::optional<Expr> through = through_view(value, *axes, load, *moved);
  return through && (*through)->args.size() >= load->args.size() ? through : std::nullopt;
}

}  // namespace pliant
