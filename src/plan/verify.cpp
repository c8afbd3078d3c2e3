#include <algorithm>

#include "base/fail.h"
#include "plan/plan.h"
#include "shape/index_map.h"

namespace pliant {
namespace {

class StepVerifier {
 public:
  StepVerifier(const Plan& plan, const Step& step)
      : plan_(plan), step_(step), indices_(plan.dims->indices(step.shape)) {}

  void check(const std::vector<bool>& written) const {
    if (const auto* routine = std::get_if<Routine>(&step_.primitive)) {
      check_routine(*routine);
    } else {
      expect(!step_.stores.empty(), "stores nothing");
    }
    const std::vector<BufferId> targets = buffers_written(step_);
    for (const BufferId id : buffers_read(step_)) {
      expect(written[static_cast<size_t>(id)], "reads a buffer that nothing has written");
      expect(std::find(targets.begin(), targets.end(), id) == targets.end(), "reads a buffer that it writes");
    }
    for (const Store& store : step_.stores) {
      expect(store.place->op == Op::kLoad, "stores to something that is no place");
      const Buffer& target = plan_.buffer(store.place->buffer);
      expect(target.role == BufferRole::kTemporary || target.role == BufferRole::kOutput,
             "writes an input or a constant");
      expect(store.value->type == compute_type(target.type), "stores a value of the wrong type");
      visit({store.place, store.value}, [&](const Expr& expr) { check_expr(expr); });
    }
    for (const View* view : views_of(step_.primitive))
      expect(view->shape.size() == view->strides.size(), "has a bad view");
    if (const auto* attention = std::get_if<Attention>(&step_.primitive)) check_attention(*attention);
  }

 private:
  void expect(bool holds, const char* fault) const {
    if (!holds) fail_internal("this step {}:\n{}", fault, to_string(plan_, step_));
  }

  void check_dim(Dim dim) const {
    if (!dim.has_index()) return;
    if (dim.kind() == DimKind::kIndex) {
      const auto axis = static_cast<size_t>(dim.id());
      return expect(axis < indices_.size() && indices_[axis] == dim, "uses another step's index");
    }
    for (const Dim operand : dim.operands()) check_dim(operand);
  }

  void check_expr(const Expr& expr) const {
    const bool is_map = std::holds_alternative<Map>(step_.primitive);
    expect(is_map ? expr->op != Op::kResult : !is_reduction(expr->op), "has an operation that its primitive forbids");
    expect(!is_reduction(expr->op) || !step_.shape.empty(), "reduces with no axis");
    check_dim(expr->dim);
    if (expr->op != Op::kLoad) return;
    expect(expr->indices.size() == plan_.buffer(expr->buffer).shape.size(), "loads with the wrong rank");
    expect(expr->type == compute_type(plan_.buffer(expr->buffer).type), "loads the wrong type");
    for (const Dim index : expr->indices) check_dim(index);
  }

  void check_routine(const Routine& routine) const {
    expect(routine.algorithm != nullptr && step_.shape.empty() && step_.stores.empty(), "is no plain routine");
    for (const BufferId id : routine.results)
      expect(plan_.buffer(id).role == BufferRole::kTemporary, "fills a buffer that is no temporary");
  }

  void check_attention(const Attention& attention) const {
    const Store& store = step_.stores.front();
    expect(step_.stores.size() == 1 && store.value->op == Op::kResult && store.place->dim == 1, "has an epilogue");
    expect(as_affine(plan_.position(store.place), step_.shape.size()).has_value(), "stores out of line");
    expect(step_.shape.size() <= kMostAttentionBatchAxes + 2, "has too many batch axes");
    for (const View* view : {&attention.q, &attention.k, &attention.v}) {
      expect(view->strides.back() == 1 && view->shape.back().is_constant(), "has heads that are not plain rows");
    }
  }

  const Plan& plan_;
  const Step& step_;
  Dims indices_;
};

}  // namespace

void verify(const Plan& plan) {
  std::vector<bool> written;
  for (const Buffer& buffer : plan.buffers) {
    written.push_back(buffer.role == BufferRole::kInput || buffer.role == BufferRole::kConstant);
  }
  for (const Step& step : plan.steps) {
    StepVerifier(plan, step).check(written);
    for (const BufferId id : buffers_written(step)) written[static_cast<size_t>(id)] = true;
  }
  for (const BufferId id : plan.outputs) {
    if (!written[static_cast<size_t>(id)]) fail_internal("no step writes the output '{}'", plan.buffer(id).name);
  }
}

}  // namespace pliant
