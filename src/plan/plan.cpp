#include "plan/plan.h"

#include <algorithm>

#include "shape/index_map.h"

namespace pliant {
namespace {

void add_once(std::vector<BufferId>& ids, BufferId id) {
  if (std::find(ids.begin(), ids.end(), id) == ids.end()) ids.push_back(id);
}

template <typename ViewType, typename PrimitiveType>
std::vector<ViewType*> collect_views(PrimitiveType& primitive) {
  if (auto* matmul = std::get_if<MatMul>(&primitive)) return {&matmul->a, &matmul->b};
  if (auto* conv = std::get_if<Conv>(&primitive)) return {&conv->input, &conv->weights};
  auto* attention = std::get_if<Attention>(&primitive);
  if (attention == nullptr) return {};
  std::vector<ViewType*> views{&attention->q, &attention->k, &attention->v};
  if (attention->bias) views.push_back(&*attention->bias);
  return views;
}

}  // namespace

BufferId Plan::add_temporary(DType type, Dims shape, std::string name) {
  buffers.push_back({.type = type, .shape = std::move(shape), .name = std::move(name)});
  return static_cast<BufferId>(buffers.size() - 1);
}

BufferId Plan::add_constant(Tensor data, std::string name) {
  const BufferId id = add_temporary(data.type(), Dims(data.shape().begin(), data.shape().end()), std::move(name));
  buffer(id).role = BufferRole::kConstant;
  buffer(id).data = std::move(data);
  return id;
}

Expr Plan::load(BufferId id, Dims indices, Dim guard) const {
  return load_expr(id, buffer(id).type, std::move(indices), guard);
}

View Plan::dense_view(BufferId id) const { return {id, 0, buffer(id).shape, dense_strides(buffer(id).shape)}; }

Dim Plan::position(const Expr& load) const { return ravel(load->indices, buffer(load->buffer).shape); }

std::vector<View*> views_of(Primitive& primitive) { return collect_views<View>(primitive); }

std::vector<const View*> views_of(const Primitive& primitive) { return collect_views<const View>(primitive); }

std::vector<Expr> expressions_of(const Step& step) {
  std::vector<Expr> roots;
  for (const Store& store : step.stores) {
    roots.push_back(store.value);
    roots.insert(roots.end(), store.place->args.begin(), store.place->args.end());
  }
  return roots;
}

std::vector<BufferId> buffers_read(const Step& step) {
  std::vector<BufferId> ids;
  for (const View* view : views_of(step.primitive)) add_once(ids, view->buffer);
  if (const auto* attention = std::get_if<Attention>(&step.primitive); attention != nullptr && attention->positions) {
    add_once(ids, attention->positions->rows);
    add_once(ids, attention->positions->columns);
  }
  if (const auto* routine = std::get_if<Routine>(&step.primitive)) {
    for (const BufferId id : routine->operands) add_once(ids, id);
  }
  visit(expressions_of(step), [&](const Expr& expr) {
    if (expr->op == Op::kLoad) add_once(ids, expr->buffer);
  });
  return ids;
}

std::vector<BufferId> buffers_written(const Step& step) {
  if (const auto* routine = std::get_if<Routine>(&step.primitive)) return routine->results;
  std::vector<BufferId> ids;
  for (const Store& store : step.stores) add_once(ids, store.place->buffer);
  return ids;
}

bool has_reduction(const Step& step) {
  bool found = false;
  visit(expressions_of(step), [&](const Expr& expr) { found = found || is_reduction(expr->op); });
  return found;
}

Dim position_in(const View& view, const Dims& indices) {
  Dim position = view.offset;
  for (size_t axis = 0; axis < indices.size(); ++axis) position = position + indices[axis] * view.strides[axis];
  return join_digits(position);
}

std::pair<Step, Step> split_epilogue(Plan& plan, const Step& step, DType type) {
  const Expr plain = plan.load(plan.add_temporary(type, step.shape), plan.dims->indices(step.shape));
  const Step product{step.primitive, step.shape, {{plain, result_expr(plain->type)}}, step.nodes};
  Step epilogue{Map{}, step.shape, {}, step.nodes};
  for (const Store& store : step.stores) {
    const std::vector<Expr> parts =
        rewrite({store.place, store.value}, [&](const Expr& expr) { return expr->op == Op::kResult ? plain : expr; });
    epilogue.stores.push_back({parts[0], parts[1]});
  }
  return {product, epilogue};
}

}  // namespace pliant
