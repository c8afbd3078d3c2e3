#include <algorithm>

#include "backends/cpu/prepare.h"

namespace pliant::cpu {
namespace {

/// The view that is packed ahead of time, or null.
const View* packed_view(const Plan& plan, const Primitive& primitive) {
  if (const auto* matmul = std::get_if<MatMul>(&primitive)) return packs_weights(plan, *matmul) ? &matmul->b : nullptr;
  const auto* conv = std::get_if<Conv>(&primitive);
  return conv != nullptr && packs_weights(plan, *conv) ? &conv->weights : nullptr;
}

/// Replaces `id` with a float32 copy, which a new step makes.
void widen(Plan& plan, BufferId& id, const Step& reader) {
  if (plan.buffer(id).type == DType::kF32) return;
  const Dims shape = plan.buffer(id).shape;
  const Dims indices = plan.dims->indices(shape);
  const BufferId wide = plan.add_temporary(DType::kF32, shape);
  plan.steps.push_back(
      {Map{}, shape, {{plan.load(wide, indices), cast(plan.load(id, indices), DType::kF32)}}, reader.nodes});
  id = wide;
}

}  // namespace

bool needs_doubles(const Plan& plan, const Step& step) {
  bool found = std::ranges::any_of(views_of(step.primitive),
                                   [&](const View* view) { return plan.buffer(view->buffer).type == DType::kF64; });
  visit(expressions_of(step), [&](const Expr& expr) { found |= expr->op == Op::kResult && expr->type != DType::kF32; });
  return found;
}

void widen_operands(Plan& plan) {
  for (Step& step : std::exchange(plan.steps, {})) {
    if (needs_doubles(plan, step)) {
      plan.steps.push_back(std::move(step));
      continue;
    }
    const View* packed = packed_view(plan, step.primitive);
    for (View* view : views_of(step.primitive)) {
      if (view != packed) widen(plan, view->buffer, step);
    }
    auto* attention = std::get_if<Attention>(&step.primitive);
    if (attention != nullptr && attention->positions) {
      widen(plan, attention->positions->rows, step);
      widen(plan, attention->positions->columns, step);
    }
    if (attention != nullptr && plan.buffer(step.stores[0].place->buffer).type != DType::kF32) {
      auto [product, rounding] = split_epilogue(plan, step, DType::kF32);
      plan.steps.push_back(std::move(product));
      plan.steps.push_back(std::move(rounding));
    } else {
      plan.steps.push_back(std::move(step));
    }
  }
}

}  // namespace pliant::cpu
