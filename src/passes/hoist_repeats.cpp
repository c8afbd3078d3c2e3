#include "passes/distinct_rows.h"
#include "passes/editing.h"
#include "passes/passes.h"

namespace pliant {
namespace {

/// Splits `step` into a smaller one and a view that repeats its result.
bool hoist_map(Plan& plan, Step& step, std::vector<Step>& before) {
  const Store store = step.stores[0];
  const std::optional<std::vector<int>> stored = plain_store_axes(step);
  if (!stored || is_free(store.value)) return false;
  uint64_t used = has_reduction(step) ? uint64_t{1} << (step.shape.size() - 1) : 0;
  for (const Dim dim : dims_of({store.value})) used |= dim.index_mask();

  Step core = step;
  const Dims whole = plan.buffer(store.place->buffer).shape;
  Dims part = whole;
  Dims part_indices = store.place->indices;
  Dims view_indices = plan.dims->indices(whole);
  for (size_t axis = 0; axis < step.shape.size(); ++axis) {
    if ((*stored)[axis] < 0 || ((used >> axis) & 1U) != 0) continue;
    const auto at = static_cast<size_t>((*stored)[axis]);
    core.shape[axis] = part[at] = 1;
    part_indices[at] = view_indices[at] = 0;
  }
  if (core.shape == step.shape) return false;
  const BufferId small = plan.add_temporary(plan.buffer(store.place->buffer).type, part);
  core.stores[0].place = plan.load(small, part_indices);
  before.push_back(std::move(core));
  step = {Map{},
          whole,
          {{plan.load(store.place->buffer, plan.dims->indices(whole)), plan.load(small, view_indices)}},
          step.nodes};
  return true;
}

/// `operand` is the step that copies the product's left operand.
bool hoist_matmul(Plan& plan, Step& step, Step operand, std::vector<Step>& before) {
  if (step.shape.size() != 2 || step.stores[0].value->op != Op::kResult) return false;
  const DistinctRows rows(plan, operand.shape, {operand.stores[0].value});
  if (rows.count == step.shape[0]) return false;

  DimPool& pool = *plan.dims;
  const DType type = plan.buffer(step.stores[0].place->buffer).type;
  const auto store_anew = [&](Step& target) {
    target.stores[0].place = plan.load(plan.add_temporary(type, target.shape), pool.indices(target.shape));
    before.push_back(target);
    return target.stores[0].place->buffer;
  };
  reindex(operand, {rows.count, operand.shape[1]}, {rows.example, pool.index(1, operand.shape[1])});
  Step core = step;
  core.shape[0] = rows.count;
  std::get<MatMul>(core.primitive).a = plan.dense_view(store_anew(operand));
  step.primitive = Map{};
  step.stores[0].value = plan.load(store_anew(core), {rows.number, pool.index(1, step.shape[1])});
  return true;
}

bool hoist_once(Plan& plan) {
  const Uses uses(plan);
  std::vector<Step> steps;
  bool changed = false;
  for (Step step : std::vector(plan.steps)) {
    const auto* matmul = std::get_if<MatMul>(&step.primitive);
    if (matmul != nullptr) {
      changed |= hoist_matmul(plan, step, plan.steps[uses.producer(matmul->a.buffer).value()], steps);
    } else if (is_map(step) && uses.producer(step.stores[0].place->buffer)) {
      changed |= hoist_map(plan, step, steps);
    }
    steps.push_back(std::move(step));
  }
  plan.steps = std::move(steps);
  return changed;
}

}  // namespace

void hoist_repeats(Plan& plan) {
  // Each round moves the repeats one step on. The bound keeps a long chain from making this quadratic.
  constexpr int kMostRounds = 32;
  for (int round = 0; round < kMostRounds && hoist_once(plan); ++round) {
    inline_views(plan);
    remove_dead_steps(plan);
  }
}

}  // namespace pliant
