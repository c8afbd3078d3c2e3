#include "ops/compose.h"

#include <algorithm>
#include <numeric>

#include "plan/scalar.h"
#include "shape/index_map.h"

namespace pliant {

Dims slice_of(const Dims& dims, size_t begin, size_t end) {
  return {dims.begin() + static_cast<ptrdiff_t>(begin), dims.begin() + static_cast<ptrdiff_t>(end)};
}

Dims joined(Dims first, const Dims& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Value reshape(Tracer& tracer, const Value& x, const Dims& shape) {
  if (shape == x.shape) return x;
  if (x.elements && std::all_of(shape.begin(), shape.end(), [](Dim size) { return size.is_constant(); })) {
    return tracer.known(x.type, shape, *x.elements);
  }
  return tracer.map(x.type, shape, [&](const Dims& i) { return x.at(reshape_indices(i, shape, x.shape)); });
}

Value transpose(Tracer& tracer, const Value& x, const std::vector<size_t>& order) {
  if (std::is_sorted(order.begin(), order.end())) return x;
  Dims shape;
  for (const size_t axis : order) shape.push_back(x.shape[axis]);
  return tracer.map(x.type, shape, [&](const Dims& i) {
    Dims source(i.size());
    for (size_t k = 0; k < i.size(); ++k) source[order[k]] = i[k];
    return x.at(source);
  });
}

Value swap_last_axes(Tracer& tracer, const Value& x) {
  std::vector<size_t> order(x.rank());
  std::iota(order.begin(), order.end(), size_t{0});
  std::swap(order[x.rank() - 2], order[x.rank() - 1]);
  return transpose(tracer, x, order);
}

Value expand(Tracer& tracer, const Value& x, const Dims& shape) {
  if (shape == x.shape) return x;
  return tracer.map(x.type, shape, [&](const Dims& i) { return x.broadcast_at(i, shape); });
}

Value as_rows(Tracer& tracer, const Value& x, const std::vector<size_t>& axes) {
  std::vector<size_t> order(x.rank());
  std::iota(order.begin(), order.end(), size_t{0});
  std::stable_partition(order.begin(), order.end(),
                        [&](size_t axis) { return std::count(axes.begin(), axes.end(), axis) == 0; });
  const Value moved = transpose(tracer, x, order);
  const size_t kept = x.rank() - axes.size();
  return reshape(tracer, moved,
                 joined(slice_of(moved.shape, 0, kept), {product(slice_of(moved.shape, kept, x.rank()))}));
}

Value reduce_rows(Tracer& tracer, const Value& rows, Op op, const std::function<Expr(const Expr&)>& term) {
  const auto element = [&](const Dims& i) { return term ? term(rows.at(i)) : rows.at(i); };
  const Dims shape = slice_of(rows.shape, 0, rows.rank() - 1);
  if (rows.elements || rows.shape.back() == 0 || rows.shape.back() == 1) {  // unrolled, so that sizes stay known
    return tracer.map(rows.type, shape, [&](const Dims& i) {
      if (rows.shape.back() == 0)
        return constant_expr(compute_type(rows.type), identity_of(op, compute_type(rows.type)));
      Expr total = element(joined(i, {0}));
      for (int64_t k = 1; k < rows.shape.back().constant(); ++k)
        total = apply(combiner_of(op), {total, element(joined(i, {k}))});
      return total;
    });
  }
  const Value reduced = tracer.map_rows(rows.type, rows.shape, rows.rank() - 1, false,
                                        [&](const Dims& i) { return apply(op, {element(i)}); });
  return reshape(tracer, reduced, shape);
}

Value matmul(Tracer& tracer, const Value& a, const Value& b) {
  const Dims rows = slice_of(a.shape, 0, a.rank() - 1);
  const Dims shape = joined(rows, {b.shape.back()});
  if (!is_float(a.type) || a.type == DType::kF64) {  // rare, so a plain reduction will do
    const Value terms = tracer.map(a.type, joined(shape, {a.shape.back()}), [&](const Dims& i) {
      const Dims batch = slice_of(i, 0, b.rank() - 2);
      return a.at(joined(slice_of(i, 0, rows.size()), {i.back()})) * b.at(joined(batch, {i.back(), i[rows.size()]}));
    });
    return reduce_rows(tracer, terms, Op::kReduceSum);
  }
  // With one matrix on the right, all rows make one product.
  const Value left = b.rank() == 2 ? reshape(tracer, a, {product(rows), a.shape.back()}) : a;
  const Value result = tracer.primitive(a.type, joined(slice_of(left.shape, 0, left.rank() - 1), {b.shape.back()}),
                                        {left, b}, [](const std::vector<View>& views) {
                                          return MatMul{views[0], views[1]};
                                        });
  return reshape(tracer, result, shape);
}

}  // namespace pliant
