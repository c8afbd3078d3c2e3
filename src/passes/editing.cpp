#include "passes/editing.h"

#include <algorithm>

#include "shape/terms.h"

namespace pliant {

Uses::Uses(const Plan& plan)
    : readers_(plan.buffers.size()), writers_(plan.buffers.size()), pinned_(plan.buffers.size()) {
  for (size_t i = 0; i < plan.steps.size(); ++i) {
    for (const BufferId id : buffers_read(plan.steps[i])) readers(id).push_back(i);
    if (const auto* routine = std::get_if<Routine>(&plan.steps[i].primitive)) {
      for (const BufferId id : routine->operands) pinned_[static_cast<size_t>(id)] = true;
      for (const BufferId id : routine->results) pinned_[static_cast<size_t>(id)] = true;
      continue;
    }
    for (const BufferId id : buffers_written(plan.steps[i])) {
      if (plan.buffer(id).role == BufferRole::kTemporary) writers_[static_cast<size_t>(id)].push_back(i);
    }
  }
}

std::optional<size_t> Uses::producer(BufferId id) const {
  const auto at = static_cast<size_t>(id);
  return at < writers_.size() && writers_[at].size() == 1 ? std::optional(writers_[at][0]) : std::nullopt;
}

std::optional<size_t> Uses::private_producer(BufferId id) const {
  return producer(id) && readers(id).size() == 1 ? producer(id) : std::nullopt;
}

void Uses::move_reads(const Step& step, size_t from, size_t to) {
  for (const BufferId id : buffers_read(step)) {
    std::erase_if(readers(id), [&](size_t reader) { return reader == from || reader == to; });
    readers(id).push_back(to);
  }
}

std::vector<int64_t> typical_symbols(const Plan& plan, int64_t size) {
  // An input has a symbol for each free axis, and one for each element if its values set a shape.
  std::vector<int64_t> symbols(plan.inputs.size() * 3 * kLargestRank, size);
  return symbols;
}

bool is_map(const Step& step) { return std::holds_alternative<Map>(step.primitive); }

bool is_routine(const Step& step) { return std::holds_alternative<Routine>(step.primitive); }

std::vector<Expr> loads_of(const Step& step) {
  std::vector<Expr> loads;
  visit(expressions_of(step), [&](const Expr& expr) {
    if (expr->op == Op::kLoad) loads.push_back(expr);
  });
  return loads;
}

bool contains(const Expr& root, const std::function<bool(const Expr&)>& test) {
  bool found = false;
  visit({root}, [&](const Expr& expr) { found = found || test(expr); });
  return found;
}

bool never_strays(const Plan& plan, const Expr& load) {
  const Dim count = product(plan.buffer(load->buffer).shape);
  return load->args.empty() && count.bounds().low > 0 && provably_inside(plan.position(load), count);
}

bool is_plain_load(const Expr& expr) { return expr->op == Op::kLoad && expr->args.empty() && expr->dim == 1; }

bool is_free(const Expr& value) {
  constexpr int kMostOperations = 24;
  if (value->op == Op::kLoad) return value->args.empty();
  int operations = 0;
  return !contains(value, [&](const Expr& expr) {
    const bool is_real_function = expr->op >= Op::kSqrt && expr->op <= Op::kGeluTanh;
    return expr->op == Op::kLoad || is_reduction(expr->op) || is_real_function || ++operations > kMostOperations;
  });
}

Dims dims_of(const std::vector<Expr>& roots) {
  Dims dims;
  visit(roots, [&](const Expr& expr) {
    dims.push_back(expr->dim);
    dims.insert(dims.end(), expr->indices.begin(), expr->indices.end());
  });
  std::erase_if(dims, [](Dim dim) { return dim.is_constant(); });
  return dims;
}

Expr guard_loads(const Plan& plan, const Expr& value, Dim guard) {
  if (guard == 1) return value;
  const Expr condition = condition_expr(guard);
  const bool is_load = value->op == Op::kLoad;
  Expr safe = rewrite({value}, [&](const Expr& expr) {
    if (expr->op != Op::kLoad || (!is_load && never_strays(plan, expr))) return expr;
    ExprNode load = *expr;
    load.dim = both(load.dim, guard);
    return rebuild(std::move(load));
  })[0];
  return is_load ? safe : select(condition, safe, constant_expr(value->type, {}));
}

std::optional<ScaledLoad> as_scaled_load(const Expr& value) {
  if (is_plain_load(value)) return ScaledLoad{value};
  if (!is_float(value->type) || (value->op != Op::kMul && value->op != Op::kDiv)) return std::nullopt;
  const size_t factor = value->op == Op::kMul && value->args[0]->op == Op::kConstant ? 0 : 1;
  if (value->args[factor]->op != Op::kConstant) return std::nullopt;
  std::optional<ScaledLoad> inner = as_scaled_load(value->args[1 - factor]);
  const double constant = value->args[factor]->constant.real;
  if (inner) inner->scale *= value->op == Op::kMul ? constant : 1 / constant;
  return inner;
}

std::optional<std::vector<int>> plain_store_axes(const Step& step) {
  if (step.stores.size() != 1) return std::nullopt;
  const Expr& place = step.stores[0].place;
  if (place->dim != 1 || !place->args.empty()) return std::nullopt;
  std::vector<int> axes(step.shape.size(), -1);
  for (size_t k = 0; k < place->indices.size(); ++k) {
    const Dim index = place->indices[k];
    if (index == 0) continue;
    if (index.kind() != DimKind::kIndex || axes[static_cast<size_t>(index.id())] >= 0) return std::nullopt;
    axes[static_cast<size_t>(index.id())] = static_cast<int>(k);
  }
  return axes;
}

bool stores_in_order(const Plan& plan, const Step& step) {
  if (step.stores.size() != 1) return false;
  const Expr& place = step.stores[0].place;
  return place->dim == 1 && place->args.empty() &&
         plan.position(place) == ravel(plan.dims->indices(step.shape), step.shape);
}

void rewrite_values(Step& step, const std::function<Expr(const Expr&)>& change) {
  const std::vector<Expr> changed = rewrite(expressions_of(step), change);
  auto next = changed.begin();
  for (Store& store : step.stores) {
    store.value = *next++;
    if (store.place->args.empty()) continue;
    ExprNode place = *store.place;
    for (Expr& offset : place.args) offset = *next++;
    store.place = rebuild(std::move(place));
  }
}

namespace {

template <typename Rewrite>
void replace_stores(Step& step, Rewrite rewritten) {
  std::vector<Expr> roots;
  for (const Store& store : step.stores) roots.insert(roots.end(), {store.place, store.value});
  roots = rewritten(roots);
  for (size_t i = 0; i < step.stores.size(); ++i) step.stores[i] = {roots[2 * i], roots[2 * i + 1]};
}

}  // namespace

void rewrite_stores(Step& step, const std::function<Expr(const Expr&)>& change) {
  replace_stores(step, [&](const std::vector<Expr>& roots) { return rewrite(roots, change); });
}

void reindex(Step& step, Dims shape, Dims old_indices) {
  Substitution substitution = Substitution::of_indices(std::move(old_indices));
  replace_stores(step, [&](const std::vector<Expr>& roots) {
    return rewrite_dims(roots, [&](Dim dim) { return substitution(dim); });
  });
  step.shape = std::move(shape);
}

void reorder_axes(DimPool& pool, Step& step, const std::vector<size_t>& order) {
  if (std::is_sorted(order.begin(), order.end())) return;
  Dims shape;
  Dims old_indices(order.size());
  for (size_t k = 0; k < order.size(); ++k) {
    shape.push_back(step.shape[order[k]]);
    old_indices[order[k]] = pool.index(k, shape.back());
  }
  reindex(step, std::move(shape), std::move(old_indices));
}

Expr substitute_indices(const Expr& expr, Dims indices) {
  Substitution substitution = Substitution::of_indices(std::move(indices));
  return rewrite_dims({expr}, [&](Dim dim) { return substitution(dim); })[0];
}

std::optional<View> view_at(BufferId buffer, Dim position, const Dims& shape) {
  const std::optional<Affine> affine = as_affine(position, shape.size());
  if (!affine) return std::nullopt;
  View view{buffer, affine->base, shape, affine->strides};
  // An axis of size 1 has no stride of its own. It gets one that makes the last two axes look like a plain matrix.
  const size_t rank = shape.size();
  if (rank >= 1 && shape[rank - 1] == 1) view.strides[rank - 1] = 1;
  if (rank >= 2 && shape[rank - 2] == 1) view.strides[rank - 2] = view.strides[rank - 1] == 1 ? shape[rank - 1] : 1;
  return view;
}

void replace_steps(Plan& plan, std::vector<std::vector<Step>> replacements) {
  std::vector<Step> steps;
  for (size_t i = 0; i < plan.steps.size(); ++i) {
    if (replacements[i].empty()) steps.push_back(std::move(plan.steps[i]));
    std::move(replacements[i].begin(), replacements[i].end(), std::back_inserter(steps));
  }
  plan.steps = std::move(steps);
}

void add_nodes(Step& step, const std::vector<std::string>& nodes) {
  for (const std::string& node : nodes) {
    if (std::find(step.nodes.begin(), step.nodes.end(), node) == step.nodes.end()) step.nodes.push_back(node);
  }
}

}  // namespace pliant
