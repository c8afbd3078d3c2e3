#include <algorithm>
#include <unordered_map>

#include "passes/editing.h"
#include "passes/passes.h"

namespace pliant {
namespace {

/// For each axis of a buffer, the one position that is read, if there is just one.
using Demand = std::vector<std::optional<int64_t>>;

class Narrower {
 public:
  explicit Narrower(Plan& plan) : plan_(plan), uses_(plan) {}

  void run() {
    for (auto step = plan_.steps.rbegin(); step != plan_.steps.rend(); ++step) {
      if (is_routine(*step)) {
        for (const BufferId id : buffers_read(*step)) note(id, Demand(plan_.buffer(id).shape.size()));
        continue;
      }
      const BufferId id = step->stores[0].place->buffer;
      if (uses_.producer(id) && !demands_.contains(id)) {
        step->stores.clear();
        continue;
      }
      if (uses_.producer(id)) narrow(*step, demands_.at(id));
      note_reads(*step);
    }
    for (Step& step : plan_.steps) {
      for (View* view : views_of(step.primitive)) *view = plan_.dense_view(view->buffer);
      rewrite_values(step, [&](const Expr& expr) {
        if (expr->op != Op::kLoad || !narrowed_.contains(expr->buffer)) return expr;
        ExprNode load = *expr;
        for (const size_t axis : narrowed_.at(expr->buffer)) load.indices[axis] = 0;
        return Expr(std::move(load));
      });
    }
  }

 private:
  void note(BufferId id, const Demand& demand) {
    Demand& known = demands_.try_emplace(id, demand).first->second;
    for (size_t axis = 0; axis < known.size(); ++axis) {
      if (known[axis] != demand[axis]) known[axis].reset();
    }
  }

  void note_reads(const Step& step) {
    for (const View* view : views_of(step.primitive)) demands_.try_emplace(view->buffer, view->shape.size());
    for (const Expr& load : loads_of(step)) {
      Demand demand(load->indices.size());
      for (size_t axis = 0; axis < demand.size() && load->dim == 1 && load->args.empty(); ++axis) {
        const Dim size = plan_.buffer(load->buffer).shape[axis];
        const Dim index = load->indices[axis];
        if (index.is_constant() && size != 1 && both(less_equal(0, index), less(index, size)) == 1)
          demand[axis] = index.constant();
      }
      note(load->buffer, demand);
    }
  }

  void narrow(Step& step, const Demand& demand) {
    const std::optional<std::vector<int>> stored = plain_store_axes(step);
    const auto* matmul = std::get_if<MatMul>(&step.primitive);
    const auto is_asked = [](const auto& position) { return position.has_value(); };
    if (!stored || (!is_map(step) && matmul == nullptr) || std::none_of(demand.begin(), demand.end(), is_asked)) return;

    const BufferId id = step.stores[0].place->buffer;
    Dims shape = step.shape;
    Dims old_indices = plan_.dims->indices(shape);
    Dims place = step.stores[0].place->indices;
    for (size_t axis = 0; axis + (has_reduction(step) ? 1 : 0) < shape.size(); ++axis) {
      const auto at = static_cast<size_t>((*stored)[axis]);
      if ((*stored)[axis] < 0 || !demand[at]) continue;
      shape[axis] = plan_.buffer(id).shape[at] = 1;
      old_indices[axis] = *demand[at];
      place[at] = 0;
      narrowed_[id].push_back(at);
    }
    reindex(step, shape, old_indices);
    step.stores[0].place = plan_.load(id, place);
    if (matmul == nullptr) return;
    Demand left = demand;
    Demand right = demand;
    left.back().reset();
    right[demand.size() - 2].reset();
    note(matmul->a.buffer, left);
    note(matmul->b.buffer, right);
  }

  Plan& plan_;
  Uses uses_;
  std::unordered_map<BufferId, Demand> demands_;
  std::unordered_map<BufferId, std::vector<size_t>> narrowed_;
};

}  // namespace

void narrow_to_demand(Plan& plan) { Narrower(plan).run(); }

}  // namespace pliant
