#include <algorithm>
#include <set>

#include "passes/editing.h"
#include "passes/linear.h"
#include "passes/passes.h"

// A vector that is added to every key adds one number to all of a query's scores, which softmax ignores. So training
// never corrects the keys' bias, and it can drift to many times their spread. 16 bits would then be spent on the bias,
// and their rounding multiplied by the queries.
namespace pliant {
namespace {

using Columns = std::set<int64_t>;

/// The columns that a view reads of a dense buffer with rows of `width`, if that can be told.
std::optional<Columns> columns_read(const View& view, int64_t width) {
  const Dim first = mod(view.offset, width);
  if (!first.is_constant()) return std::nullopt;
  Columns columns{first.constant()};
  for (size_t axis = 0; axis < view.shape.size(); ++axis) {
    const Dim stride = mod(view.strides[axis], width);
    if (stride == 0) continue;
    if (!stride.is_constant() || !view.shape[axis].is_constant()) return std::nullopt;
    for (const int64_t column : Columns(columns)) {
      for (int64_t i = 1; i < std::min(view.shape[axis].constant(), width); ++i)
        columns.insert((column + i * stride.constant()) % width);
    }
  }
  return columns;
}

/// The columns of a product's result that are read as keys, one key to a row, and as nothing else.
Columns key_columns(const Plan& plan, const Uses& uses, BufferId id, int64_t width) {
  Columns keys, others;
  for (const size_t reader : uses.readers(id)) {
    const auto* attention = std::get_if<Attention>(&plan.steps[reader].primitive);
    if (attention == nullptr) return {};
    for (const View* view : views_of(plan.steps[reader].primitive)) {
      if (view->buffer != id) continue;
      const std::optional<Columns> columns = columns_read(*view, width);
      if (!columns) return {};
      const bool are_keys = view == &attention->k && mod(view->strides[view->strides.size() - 2], width) == 0;
      (are_keys ? keys : others).insert(columns->begin(), columns->end());
    }
  }
  std::erase_if(keys, [&](int64_t column) { return others.contains(column); });
  return keys;
}

bool is_bias(const Plan& plan, const Expr& term, size_t column_axis) {
  const auto is_data = [&](const Expr& part) {
    return part->op == Op::kLoad && plan.buffer(part->buffer).role != BufferRole::kConstant;
  };
  const auto varies_otherwise = [&](Dim dim) {
    return dim.has_symbol() || (dim.index_mask() & ~(uint64_t{1} << column_axis)) != 0;
  };
  return !contains(term, is_data) && std::ranges::none_of(dims_of({term}), varies_otherwise);
}

/// A step that makes the bias with zeros in the keys' columns, which is folded later, and the product that uses it.
std::vector<Step> without_key_bias(Plan& plan, Step product, const Columns& keys) {
  const std::optional<Linear> epilogue = as_linear(product.stores[0].value);
  if (!epilogue) return {};
  const size_t column_axis = product.shape.size() - 1;
  Linear bias, rest;
  for (const Expr& term : epilogue->terms) (is_bias(plan, term, column_axis) ? bias : rest).terms.push_back(term);
  if (bias.terms.empty()) return {};

  const Dim width = product.shape.back();
  std::vector<float> factors(static_cast<size_t>(width.constant()), 1);
  for (const int64_t column : keys) factors[static_cast<size_t>(column)] = 0;
  const BufferId mask = plan.add_constant(Tensor::of({width.constant()}, factors));
  const BufferId table = plan.add_temporary(DType::kF32, {width});
  const Dim column = plan.dims->index(0, width);
  Dims at(product.shape.size(), 0);
  at.back() = column;
  const Expr masked = substitute_indices(bias.sum_of_terms(), at) * plan.load(mask, {column});
  const Step fill{Map{}, {width}, {{plan.load(table, {column}), masked}}, product.nodes};
  product.stores[0].value = result_expr(DType::kF32) * epilogue->scale + rest.sum_of_terms() +
                            plan.load(table, {plan.dims->index(column_axis, width)});
  return {fill, product};
}

}  // namespace

void centre_keys(Plan& plan) {
  const Uses uses(plan);
  std::vector<std::vector<Step>> replacements(plan.steps.size());
  for (size_t i = 0; i < plan.steps.size(); ++i) {
    const Step& step = plan.steps[i];
    const bool is_product =
        std::holds_alternative<MatMul>(step.primitive) || std::holds_alternative<Conv>(step.primitive);
    if (!is_product || !stores_in_order(plan, step) || !step.shape.back().is_constant() || step.shape.back() == 0)
      continue;
    const BufferId id = step.stores[0].place->buffer;
    const Columns keys = uses.producer(id) ? key_columns(plan, uses, id, step.shape.back().constant()) : Columns();
    if (!keys.empty()) replacements[i] = without_key_bias(plan, step, keys);
  }
  replace_steps(plan, std::move(replacements));
}

}  // namespace pliant
