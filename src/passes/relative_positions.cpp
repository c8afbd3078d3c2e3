#include "passes/relative_positions.h"

#include <algorithm>

#include "plan/interpret.h"

namespace pliant {
namespace {

/// A term that is the sum over d of a[query, d] * constant[...].
struct TableTerm {
  size_t number;
  ProductElement element;
  BufferId table;
};

/// [size, size, D] as [2 size - 1, D], if each row depends only on the difference of its two positions.
std::optional<Tensor> by_difference(const Tensor& pairs) {
  const int64_t size = pairs.shape()[0];
  const auto width = static_cast<size_t>(pairs.shape()[2]);
  Tensor table(DType::kF32, {2 * size - 1, pairs.shape()[2]});
  std::vector<bool> filled(static_cast<size_t>(2 * size - 1));
  const float* row = pairs.values<float>().data();
  for (int64_t query = 0; query < size; ++query) {
    for (int64_t key = 0; key < size; ++key, row += width) {
      const auto difference = static_cast<size_t>(query - key + size - 1);
      float* entry = table.values<float>().data() + difference * width;
      if (filled[difference] && !std::equal(row, row + width, entry)) return std::nullopt;
      std::copy_n(row, width, entry);
      filled[difference] = true;
    }
  }
  return table;
}

/// Where an element came from, if its buffer is only a rearranged copy.
std::pair<BufferId, Dim> through_copy(const Plan& plan, const Uses& uses, BufferId buffer, Dim position) {
  const std::optional<size_t> producer = uses.producer(buffer);
  if (!producer) return {buffer, position};
  const Step& copy = plan.steps[*producer];
  const Expr& value = copy.stores[0].value;
  if (!is_map(copy) || !is_plain_load(value) || !stores_in_order(plan, copy)) return {buffer, position};
  return {value->buffer, plan.position(substitute_indices(value, unravel(position, copy.shape)))};
}

/// The space [batch..., query's y, query's x, key's y, key's x, D].
class Grid {
 public:
  Grid(DimPool& pool, const Dims& space, int64_t height, int64_t width)
      : shape_(space.begin(), space.end() - 3), first_(shape_.size()) {
    shape_.insert(shape_.end(), {height, width, height, width, space.back()});
    const Dims i = pool.indices(shape_);
    Dims coarse(i.begin(), i.begin() + static_cast<ptrdiff_t>(first_));
    coarse.insert(coarse.end(), {i[first_] * width + i[first_ + 1], i[first_ + 2] * width + i[first_ + 3], i.back()});
    onto_ = Substitution::of_indices(coarse);
  }

  Dim operator()(Dim position) { return onto_(position); }

  /// The term's table, if it depends on nothing but d and the two positions along `direction` (0: y, 1: x).
  std::optional<Tensor> table(const Plan& plan, const TableTerm& term, size_t direction) {
    const Dim position = onto_(term.element.b);
    const size_t query = first_ + direction;
    const size_t key = query + 2;
    const uint64_t allowed = (uint64_t{1} << query) | (uint64_t{1} << key) | (uint64_t{1} << (first_ + 4));
    const std::optional<Affine> affine = as_affine(position, shape_.size());
    if (!affine || position.has_symbol() || (position.index_mask() & ~allowed) != 0) return std::nullopt;
    const View pairs{term.table,
                     affine->base,
                     {shape_[query], shape_[key], shape_.back()},
                     {affine->strides[query], affine->strides[key], affine->strides.back()}};
    return by_difference(gather_constant(plan, pairs, DType::kF32));
  }

 private:
  Dims shape_;
  size_t first_;
  Substitution onto_;
};

}  // namespace

ProductElement product_element(const Step& step, Dim position, Dim inner) {
  const auto& matmul = std::get<MatMul>(step.primitive);
  const Dims at = unravel(position, step.shape);
  Dims in_a = at;
  Dims in_b = at;
  in_a.back() = inner;
  in_b[at.size() - 2] = inner;
  return {at[at.size() - 2], at.back(), position_in(matmul.a, in_a), position_in(matmul.b, in_b)};
}

std::optional<RelativePositions> take_relative_positions(Plan& plan, const Uses& uses, const Dims& space,
                                                         BufferId queries, Dim query, std::vector<Expr>& terms) {
  const Dim tokens = space[space.size() - 2];
  if (!tokens.is_constant() || tokens != space[space.size() - 3]) return std::nullopt;
  const Dim inner = plan.dims->index(space.size() - 1, space.back());

  std::vector<std::pair<TableTerm, int64_t>> found;  // with the number of key positions that each tells apart
  for (size_t number = 0; number < terms.size(); ++number) {
    const Expr& term = terms[number];
    const std::optional<size_t> producer = is_plain_load(term) ? uses.producer(term->buffer) : std::nullopt;
    if (!producer) continue;
    const Step& step = plan.steps[*producer];
    const auto* matmul = std::get_if<MatMul>(&step.primitive);
    if (matmul == nullptr || !stores_in_order(plan, step) || step.stores[0].value->op != Op::kResult ||
        matmul->a.shape.back() != space.back() || plan.buffer(matmul->b.buffer).role != BufferRole::kConstant ||
        !step.shape.back().is_constant()) {
      continue;
    }
    ProductElement element = product_element(step, plan.position(term), inner);
    const auto [source, position] = through_copy(plan, uses, matmul->a.buffer, element.a);
    element.a = position;
    if (source == queries) found.push_back({{number, element, matmul->b.buffer}, step.shape.back().constant()});
  }
  if (found.size() != 2 || found[0].second * found[1].second != tokens.constant() || tokens == 0) return std::nullopt;

  for (size_t rows = 0; rows < 2; ++rows) {
    const auto& [row_term, height] = found[rows];
    const auto& [column_term, width] = found[1 - rows];
    Grid grid(*plan.dims, space, height, width);
    if (grid(row_term.element.a) != grid(query) || grid(column_term.element.a) != grid(query)) continue;
    const std::optional<Tensor> row_table = grid.table(plan, row_term, 0);
    const std::optional<Tensor> column_table = grid.table(plan, column_term, 1);
    if (!row_table || !column_table) continue;
    terms.erase(terms.begin() + static_cast<ptrdiff_t>(found[1].first.number));
    terms.erase(terms.begin() + static_cast<ptrdiff_t>(found[0].first.number));
    return RelativePositions{height, width, plan.add_constant(*row_table), plan.add_constant(*column_table)};
  }
  return std::nullopt;
}

}  // namespace pliant
