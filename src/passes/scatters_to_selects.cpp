#include "passes/editing.h"
#include "passes/passes.h"

namespace pliant {
namespace {

/// If `update` writes a box of its buffer, the element that it leaves at `indices`, where `base` was before.
std::optional<Expr> after_update(const Plan& plan, const Step& update, const Dims& indices, const Expr& base) {
  const Store& store = update.stores[0];
  if (!store.place->args.empty()) return std::nullopt;
  Dims source(update.shape.size(), 0);
  uint64_t placed = 0;
  Dim inside = 1;
  for (size_t axis = 0; axis < indices.size(); ++axis) {
    const std::optional<Affine> place = as_affine(store.place->indices[axis], update.shape.size());
    if (!place) return std::nullopt;
    const Dim moving = store.place->indices[axis] - place->base;
    const Dim offset = indices[axis] - place->base;
    if (moving == 0) {
      inside = both(inside, equal(offset, 0));
      continue;
    }
    if (moving.kind() != DimKind::kIndex || (placed & moving.index_mask()) != 0) return std::nullopt;
    placed |= moving.index_mask();
    source[static_cast<size_t>(moving.id())] = offset;
    inside = both(inside, both(less_equal(0, offset), less(offset, moving.operands()[0])));
  }
  for (size_t axis = 0; axis < update.shape.size(); ++axis) {
    if (update.shape[axis] != 1 && ((placed >> axis) & 1U) == 0) return std::nullopt;
  }
  return select(condition_expr(inside), guard_loads(plan, substitute_indices(store.value, source), inside), base);
}

}  // namespace

void scatters_to_selects(Plan& plan) {
  for (size_t i = 1; i < plan.steps.size(); ++i) {
    Step& copy = plan.steps[i - 1];
    Step& update = plan.steps[i];
    if (copy.stores.empty() || update.stores.empty()) continue;
    if (copy.stores[0].place->buffer != update.stores[0].place->buffer) continue;
    Store& whole = copy.stores[0];
    if (const std::optional<Expr> value = after_update(plan, update, whole.place->indices, whole.value)) {
      whole.value = *value;
      update.stores.clear();
    }
  }
}

}  // namespace pliant
