#include <algorithm>
#include <bit>
#include <numeric>
#include <unordered_map>

#include "passes/editing.h"
#include "passes/passes.h"
#include "shape/evaluate.h"

namespace pliant {
namespace {

using Order = std::vector<size_t>;

/// The axes from the greatest key to the least. One whose key is 0 stays behind the axis before it.
Order order_by(std::vector<int64_t> keys) {
  for (size_t axis = 0; axis < keys.size(); ++axis) {
    if (keys[axis] == 0) keys[axis] = axis == 0 ? std::numeric_limits<int64_t>::max() : keys[axis - 1];
  }
  Order order(keys.size());
  std::iota(order.begin(), order.end(), size_t{0});
  std::stable_sort(order.begin(), order.end(), [&](size_t a, size_t b) { return keys[a] > keys[b]; });
  return order;
}

Dims permuted(const Dims& dims, const Order& order) {
  Dims result;
  for (const size_t axis : order) result.push_back(dims[axis]);
  return result;
}

class LayoutChooser {
 public:
  explicit LayoutChooser(Plan& plan) : plan_(plan), uses_(plan), symbols_(typical_symbols(plan, 480)) {}

  void run() {
    for (Step& step : plan_.steps) {
      follow_new_layouts(step);
      if (!is_map(step)) continue;
      const BufferId id = step.stores[0].place->buffer;
      if (!uses_.producer(id) || uses_.is_pinned(id) || !plain_store_axes(step)) continue;
      const std::optional<Order> order = preferred_order(step);
      if (order && !std::is_sorted(order->begin(), order->end()) && readers_accept(step, *order))
        change_layout(step, *order);
    }
  }

 private:
  /// A load's position, with each offset that depends on data standing for the indices that it is computed from.
  Dim rough_position(const Step& step, const Expr& load) const {
    Dims indices = load->indices;
    for (size_t k = 0; k < load->args.size(); ++k) {
      uint64_t mask = 0;
      for (const Dim dim : dims_of({load->args[k]})) mask |= dim.index_mask();
      for (size_t axis = 0; axis < step.shape.size(); ++axis) {
        if (((mask >> axis) & 1U) != 0)
          indices[load->axes[k]] = indices[load->axes[k]] + plan_.dims->index(axis, step.shape[axis]);
      }
    }
    return ravel(indices, plan_.buffer(load->buffer).shape);
  }

  /// How far `position` moves when the index of `axis` first moves it.
  int64_t first_move(Dim position, size_t rank, size_t axis) const {
    std::vector<int64_t> point(rank, 0);
    const int64_t origin = evaluate(position, symbols_, point);
    for (point[axis] = 1; position.uses_axis(axis) && point[axis] <= 64; point[axis] *= 2) {
      if (const int64_t moved = evaluate(position, symbols_, point); moved != origin) return std::abs(moved - origin);
    }
    return 0;
  }

  /// The order of the load that uses the most axes. An input's order is an accident, so there the reader's counts.
  std::optional<Order> preferred_order(const Step& step) const {
    std::optional<Dim> leader;
    std::pair<int, bool> best{0, false};
    for (const Expr& load : loads_of(step)) {
      const BufferRole role = plan_.buffer(load->buffer).role;
      const Dim position = rough_position(step, load);
      const std::pair rank{std::popcount(position.index_mask()), role == BufferRole::kTemporary};
      if (role == BufferRole::kConstant || rank <= best) continue;
      best = rank;
      leader = position;
    }
    if (!leader || !best.second) return readers_order(step.stores[0].place->buffer);
    std::vector<int64_t> keys;
    for (const Dim index : step.stores[0].place->indices) {
      keys.push_back(index == 0 ? 0 : first_move(*leader, step.shape.size(), static_cast<size_t>(index.id())));
    }
    return order_by(keys);
  }

  std::optional<Order> readers_order(BufferId id) const {
    for (const size_t reader : uses_.readers(id)) {
      for (const Expr& load : loads_of(plan_.steps[reader])) {
        if (load->buffer != id || !load->args.empty()) continue;
        std::vector<int64_t> keys;
        for (const Dim index : load->indices)
          keys.push_back(index.has_index() ? 1 + std::countl_zero(index.index_mask()) : 0);
        return order_by(keys);
      }
    }
    return std::nullopt;
  }

  /// A convolution needs its operands as they are, and a product needs rows or columns to be contiguous.
  bool readers_accept(const Step& step, const Order& order) const {
    const BufferId id = step.stores[0].place->buffer;
    for (const size_t reader : uses_.readers(id)) {
      const Primitive& primitive = plan_.steps[reader].primitive;
      for (const View* view : views_of(primitive)) {
        if (view->buffer != id) continue;
        const bool stays_a_view = as_scaled_load(step.stores[0].value).has_value();
        if (stays_a_view || !std::holds_alternative<MatMul>(primitive) || order.back() + 2 < order.size()) return false;
      }
    }
    return true;
  }

  void change_layout(Step& step, const Order& order) {
    const BufferId id = step.stores[0].place->buffer;
    plan_.buffer(id).shape = permuted(plan_.buffer(id).shape, order);
    orders_[id] = order;
    step.stores[0].place = plan_.load(id, permuted(step.stores[0].place->indices, order));

    const std::vector<int> stored = plain_store_axes(step).value();
    Order walk(step.shape.size());
    std::iota(walk.begin(), walk.end(), size_t{0});
    std::stable_sort(walk.begin(), walk.end() - (has_reduction(step) ? 1 : 0),
                     [&](size_t a, size_t b) { return stored[a] < stored[b]; });
    reorder_axes(*plan_.dims, step, walk);
  }

  void follow_new_layouts(Step& step) const {
    for (View* view : views_of(step.primitive)) {
      const auto order = orders_.find(view->buffer);
      if (order == orders_.end()) continue;
      const Dims strides = dense_strides(plan_.buffer(view->buffer).shape);
      for (size_t k = 0; k < strides.size(); ++k) view->strides[order->second[k]] = strides[k];
    }
    rewrite_values(step, [&](const Expr& expr) {
      const auto found = expr->op == Op::kLoad ? orders_.find(expr->buffer) : orders_.end();
      if (found == orders_.end()) return expr;
      const Order& order = found->second;
      ExprNode load = *expr;
      load.indices = permuted(load.indices, order);
      for (size_t& axis : load.axes)
        axis = static_cast<size_t>(std::find(order.begin(), order.end(), axis) - order.begin());
      return Expr(std::move(load));
    });
  }

  Plan& plan_;
  Uses uses_;
  std::vector<int64_t> symbols_;
  std::unordered_map<BufferId, Order> orders_;
};

}  // namespace

void choose_layouts(Plan& plan) { LayoutChooser(plan).run(); }

}  // namespace pliant
