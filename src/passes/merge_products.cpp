#include <algorithm>

#include "passes/distinct_rows.h"
#include "passes/editing.h"
#include "passes/linear.h"
#include "passes/passes.h"
#include "plan/interpret.h"

namespace pliant {
namespace {

/// Wider than this, a product fills the device anyway, and merging only keeps more memory alive.
constexpr int64_t kWidestProduct = 8192;

/// A product with constant weights whose epilogue only scales, and adds constants.
struct Member {
  size_t step;
  int64_t columns;
  Linear epilogue;
};

class Merger {
 public:
  explicit Merger(Plan& plan) : plan_(plan), pool_(*plan.dims), uses_(plan), replacements_(plan.steps.size()) {}

  void run() {
    std::vector<std::vector<Member>> groups;
    for (size_t i = 0; i < plan_.steps.size(); ++i) {
      const std::optional<Member> member = as_member(i);
      if (!member) continue;
      const auto group = std::find_if(groups.rbegin(), groups.rend(), [&](const std::vector<Member>& others) {
        return left_of(others[0]) == left_of(*member) && width_of(others) + member->columns <= kWidestProduct;
      });
      (group == groups.rend() ? groups.emplace_back() : *group).push_back(*member);
    }
    for (const std::vector<Member>& group : groups) {
      if (group.size() > 1) merge(group);
    }
    replace_steps(plan_, std::move(replacements_));
  }

 private:
  const View& left_of(const Member& member) const { return std::get<MatMul>(plan_.steps[member.step].primitive).a; }
  bool is_constant(BufferId id) const { return plan_.buffer(id).role == BufferRole::kConstant; }

  static int64_t width_of(const std::vector<Member>& group) {
    int64_t width = 0;
    for (const Member& member : group) width += member.columns;
    return width;
  }

  /// `view` of a dense [rows, columns] result, once its columns start at `first` in rows of `width`.
  std::optional<View> moved(const View& view, int64_t columns, int64_t first, int64_t width) const {
    const Dim position = position_in(view, pool_.indices(view.shape));
    return view_at(view.buffer, floor_div(position, columns) * width + first + mod(position, columns), view.shape);
  }

  /// Only attention reads it: that takes any stride between rows at no cost.
  std::optional<Member> as_member(size_t number) const {
    const Step& step = plan_.steps[number];
    const auto* matmul = std::get_if<MatMul>(&step.primitive);
    if (matmul == nullptr || step.shape.size() != 2 || !is_constant(matmul->b.buffer) || !stores_in_order(plan_, step))
      return std::nullopt;
    const BufferId id = step.stores[0].place->buffer;
    const std::optional<Linear> epilogue = as_linear(step.stores[0].value);
    const std::vector<Expr> loads = loads_of(step);
    if (!epilogue || !uses_.producer(id) || !step.shape[1].is_constant() || matmul->b.offset.has_symbol() ||
        !matmul->b.shape[0].is_constant() ||
        std::any_of(loads.begin(), loads.end(), [&](const Expr& load) { return !is_constant(load->buffer); })) {
      return std::nullopt;
    }
    const int64_t columns = step.shape[1].constant();
    for (const size_t reader : uses_.readers(id)) {
      if (!std::holds_alternative<Attention>(plan_.steps[reader].primitive)) return std::nullopt;
      for (const View* view : views_of(plan_.steps[reader].primitive)) {
        if (view->buffer == id && !moved(*view, columns, 0, 2 * columns)) return std::nullopt;
      }
    }
    return Member{number, columns, *epilogue};
  }

  BufferId joined_weights(const std::vector<Member>& group) {
    const int64_t width = width_of(group);
    const int64_t inner = left_of(group[0]).shape[1].constant();
    const Tensor joined(DType::kF32, {inner, width});
    float* column = joined.values<float>().data();
    for (const Member& member : group) {
      const Tensor part = gather_constant(plan_, std::get<MatMul>(plan_.steps[member.step].primitive).b, DType::kF32);
      const float* from = part.values<float>().data();
      const auto scale = static_cast<float>(member.epilogue.scale);
      for (int64_t k = 0; k < inner; ++k) {
        for (int64_t n = 0; n < member.columns; ++n) column[k * width + n] = scale * *from++;
      }
      column += member.columns;
    }
    return plan_.add_constant(joined);
  }

  void merge(const std::vector<Member>& group) {
    const int64_t width = width_of(group);
    Step merged = plan_.steps[group[0].step];
    merged.shape[1] = width;
    std::vector<Expr> added;
    for (const Member& member : group) added.push_back(member.epilogue.sum_of_terms());
    const DistinctRows rows(plan_, merged.shape, added);
    if (!rows.count.is_constant()) return;

    const BufferId table = plan_.add_temporary(DType::kF32, {rows.count, width});
    const BufferId result = plan_.add_temporary(DType::kF32, merged.shape);
    std::vector<Step> steps;
    int64_t first = 0;
    for (size_t k = 0; k < group.size(); first += group[k++].columns) {
      const Dims shape{rows.count, group[k].columns};
      const Dims i = pool_.indices(shape);
      steps.push_back({Map{},
                       shape,
                       {{plan_.load(table, {i[0], i[1] + first}), substitute_indices(added[k], {rows.example, i[1]})}},
                       merged.nodes});
      Step& old = plan_.steps[group[k].step];
      add_nodes(merged, old.nodes);
      redirect_readers(old.stores[0].place->buffer, result, group[k].columns, first, width);
    }
    const Dims i = pool_.indices(merged.shape);
    std::get<MatMul>(merged.primitive).b = plan_.dense_view(joined_weights(group));
    merged.stores = {{plan_.load(result, i), result_expr(DType::kF32) + plan_.load(table, {rows.number, i[1]})}};
    steps.push_back(std::move(merged));
    replacements_[group[0].step] = std::move(steps);
  }

  void redirect_readers(BufferId from, BufferId to, int64_t columns, int64_t first, int64_t width) {
    for (const size_t reader : uses_.readers(from)) {
      for (View* view : views_of(plan_.steps[reader].primitive)) {
        if (view->buffer != from) continue;
        *view = moved(*view, columns, first, width).value();
        view->buffer = to;
      }
    }
  }

  Plan& plan_;
  DimPool& pool_;
  Uses uses_;
  std::vector<std::vector<Step>> replacements_;
};

}  // namespace

void merge_products(Plan& plan) { Merger(plan).run(); }

}  // namespace pliant
