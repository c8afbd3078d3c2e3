#include <array>

#include "passes/editing.h"
#include "passes/passes.h"

namespace pliant {
namespace {

/// An operand as a position in some buffer, over the indices of its own shape.
struct Source {
  BufferId buffer;
  Dim position;
  double scale = 1;
};

/// What the operand is a copy of, if it is one.
std::optional<Source> source_of(const Plan& plan, const Uses& uses, const View& operand) {
  const std::optional<size_t> producer = uses.producer(operand.buffer);
  if (!producer) return std::nullopt;
  const Step& copy = plan.steps[*producer];
  if (!is_map(copy) || copy.shape != operand.shape || !stores_in_order(plan, copy)) return std::nullopt;
  const std::optional<ScaledLoad> value = as_scaled_load(copy.stores[0].value);
  if (!value) return std::nullopt;
  return Source{value->load->buffer, plan.position(value->load), value->scale};
}

void scale_result(Step& step, double scale) {
  rewrite_values(step, [&](const Expr& expr) { return expr->op == Op::kResult ? expr * scale : expr; });
}

bool is_matrix(const View& view) {
  const size_t rank = view.shape.size();
  const auto holds_lines = [&](size_t along, size_t across) {
    return view.strides[along] == 1 && view.strides[across].bounds().low >= 0 &&
           less(view.strides[across], view.shape[along]) != 1;
  };
  return holds_lines(rank - 1, rank - 2) || holds_lines(rank - 2, rank - 1);
}

/// Batch axes may be split on the way: [batch * heads] is rarely one stride in a buffer of [batch, tokens, heads, D].
bool read_through(const Plan& plan, Step& step, const std::array<Source, 2>& sources) {
  DimPool& pool = *plan.dims;
  auto& matmul = std::get<MatMul>(step.primitive);
  const size_t batch_axes = step.shape.size() - 2;
  const Dims old_batch(step.shape.begin(), step.shape.end() - 2);
  const Refinement batch = refine(pool, old_batch, {sources[0].position, sources[1].position});

  // The shape with the finer batch, and the old indices in terms of its own.
  const auto refined = [&](const Dims& old_shape) {
    std::pair<Dims, Dims> result{batch.shape, batch.old_indices};
    for (size_t axis = batch_axes; axis < old_shape.size(); ++axis) {
      result.second.push_back(pool.index(result.first.size(), old_shape[axis]));
      result.first.push_back(old_shape[axis]);
    }
    return result;
  };
  std::array<View, 2> views{matmul.a, matmul.b};
  for (size_t k = 0; k < 2; ++k) {
    const auto [shape, old_indices] = refined(views[k].shape);
    const std::optional<View> view =
        view_at(sources[k].buffer, Substitution::of_indices(old_indices)(sources[k].position), shape);
    if (!view || !is_matrix(*view)) return false;
    views[k] = *view;
  }
  matmul = {views[0], views[1]};
  const auto [shape, old_indices] = refined(step.shape);
  reindex(step, shape, old_indices);
  scale_result(step, sources[0].scale * sources[1].scale);
  return true;
}

void absorb_into_matmul(const Plan& plan, const Uses& uses, Step& step) {
  const auto& matmul = std::get<MatMul>(step.primitive);
  const auto as_it_is = [&](const View& view) {
    return Source{view.buffer, position_in(view, plan.dims->indices(view.shape))};
  };
  const std::array<Source, 2> copies{as_it_is(matmul.a), as_it_is(matmul.b)};
  const Source a = source_of(plan, uses, matmul.a).value_or(copies[0]);
  const Source b = source_of(plan, uses, matmul.b).value_or(copies[1]);
  for (const std::array<Source, 2>& choice : {std::array{a, b}, std::array{copies[0], b}, std::array{a, copies[1]}}) {
    if (read_through(plan, step, choice)) return;
  }
}

void absorb_into_conv(const Plan& plan, const Uses& uses, Step& step) {
  auto& conv = std::get<Conv>(step.primitive);
  for (View* operand : {&conv.input, &conv.weights}) {
    const std::optional<Source> source = source_of(plan, uses, *operand);
    if (!source) continue;
    std::optional<View> view;
    if (source->position == position_in(*operand, plan.dims->indices(operand->shape))) {
      view = View{source->buffer, 0, operand->shape, operand->strides};
    } else if (operand == &conv.weights && plan.buffer(source->buffer).role == BufferRole::kConstant &&
               !source->position.has_symbol()) {
      view = view_at(source->buffer, source->position, operand->shape);
    }
    if (!view) continue;
    *operand = *view;
    scale_result(step, source->scale);
  }
}

}  // namespace

void absorb_views(Plan& plan) {
  const Uses uses(plan);
  for (Step& step : plan.steps) {
    if (std::holds_alternative<MatMul>(step.primitive)) absorb_into_matmul(plan, uses, step);
    if (std::holds_alternative<Conv>(step.primitive)) absorb_into_conv(plan, uses, step);
  }
}

}  // namespace pliant
