#include "passes/distinct_rows.h"
#include "passes/editing.h"
#include "passes/fold_constants.h"
#include "passes/passes.h"

namespace pliant {
namespace {

/// The steps that replace `product`, whose left operand `sum` writes as x + constant: one that copies the distinct rows
/// of the constant, one that multiplies them, and the product itself.
std::optional<std::vector<Step>> distribute(Plan& plan, const std::vector<bool>& constant, const Step& sum,
                                            size_t constant_side, Step product) {
  auto* matmul = std::get_if<MatMul>(&product.primitive);
  const BufferId id = sum.stores[0].place->buffer;
  if (matmul == nullptr || product.shape.size() != 2 || matmul->a.buffer != id ||
      !constant[static_cast<size_t>(matmul->b.buffer)] || !loads_of(product).empty() ||
      less_equal(product.shape[1], matmul->a.shape[1]) != 1) {
    return std::nullopt;
  }
  DimPool& pool = *plan.dims;
  const Dims at = unravel(position_in(matmul->a, pool.indices(matmul->a.shape)), sum.shape);
  const Expr x = substitute_indices(sum.stores[0].value->args[1 - constant_side], at);
  const Expr added = substitute_indices(sum.stores[0].value->args[constant_side], at);
  const std::optional<View> view = view_at(x->buffer, plan.position(x), matmul->a.shape);
  const DistinctRows rows(plan, matmul->a.shape, {added});
  if (!view || view->strides != matmul->a.strides || !rows.count.is_constant()) return std::nullopt;

  const auto plain_step = [&](const Primitive& primitive, const Dims& shape, const Expr& value) {
    return Step{primitive,
                shape,
                {{plan.load(plan.add_temporary(DType::kF32, shape), pool.indices(shape)), value}},
                product.nodes};
  };
  const Dim inner = matmul->a.shape[1];
  const Step copy =
      plain_step(Map{}, {rows.count, inner}, substitute_indices(added, {rows.example, pool.index(1, inner)}));
  const Step table = plain_step(MatMul{plan.dense_view(copy.stores[0].place->buffer), matmul->b},
                                {rows.count, product.shape[1]}, result_expr(DType::kF32));
  const Expr entry = plan.load(table.stores[0].place->buffer, {rows.number, pool.index(1, product.shape[1])});
  matmul->a = *view;
  rewrite_values(product, [&](const Expr& expr) { return expr->op == Op::kResult ? expr + entry : expr; });
  return std::vector{copy, table, product};
}

}  // namespace

void distribute_constants(Plan& plan) {
  const Uses uses(plan);
  const std::vector<bool> constant = constant_buffers(plan);
  std::vector<std::vector<Step>> replacements(plan.steps.size());
  for (const Step& sum : plan.steps) {
    if (!is_map(sum)) continue;
    const Store& store = sum.stores[0];
    if (store.value->op != Op::kAdd || !stores_in_order(plan, sum) || !uses.producer(store.place->buffer)) continue;
    const std::vector<Expr>& args = store.value->args;
    if (!is_plain_load(args[0]) || !is_plain_load(args[1])) continue;
    const size_t side = constant[static_cast<size_t>(args[0]->buffer)] ? 0 : 1;
    const BufferId x = args[1 - side]->buffer;
    // If nothing else reads x, the sum is free in the step that makes x.
    if (!constant[static_cast<size_t>(args[side]->buffer)] || constant[static_cast<size_t>(x)] ||
        uses.readers(x).size() < 2)
      continue;

    const std::vector<size_t>& readers = uses.readers(store.place->buffer);
    std::vector<std::vector<Step>> found;
    for (const size_t reader : readers) {
      if (auto steps = distribute(plan, constant, sum, side, plan.steps[reader])) found.push_back(std::move(*steps));
    }
    for (size_t k = 0; found.size() == readers.size() && k < found.size(); ++k) replacements[readers[k]] = found[k];
  }
  replace_steps(plan, std::move(replacements));
}

}  // namespace pliant
