#include "passes/fold_constants.h"

#include <algorithm>

#include "passes/editing.h"
#include "passes/passes.h"
#include "plan/interpret.h"
#include "shape/evaluate.h"

namespace pliant {
namespace {

/// A step that makes far more than it reads is cheaper to run than to store; and the interpreter is slow.
constexpr int64_t kMostFoldedGrowth = int64_t{1} << 22;
constexpr int64_t kMostFoldedMultiplications = int64_t{1} << 28;

bool any_symbol(const Dims& dims) {
  return std::any_of(dims.begin(), dims.end(), [](Dim dim) { return dim.has_symbol(); });
}

bool is_fixed(const Plan& plan, const Step& step) {
  bool symbolic = any_symbol(step.shape);
  for (const View* view : views_of(step.primitive)) {
    symbolic = symbolic || view->offset.has_symbol() || any_symbol(view->shape) || any_symbol(view->strides);
  }
  if (const auto* conv = std::get_if<Conv>(&step.primitive)) symbolic = symbolic || any_symbol(conv->pads_before);
  for (const BufferId id : buffers_written(step)) symbolic = symbolic || any_symbol(plan.buffer(id).shape);
  for (const Store& store : step.stores) symbolic = symbolic || any_symbol(dims_of({store.place, store.value}));
  return !symbolic;
}

bool is_small_enough(const Plan& plan, const Step& step, const std::vector<BufferId>& reads) {
  const Dim points = product(step.shape);
  if (!is_map(step) && !is_routine(step)) {
    const View& second = *views_of(step.primitive)[1];
    return (points * floor_div(product(second.shape), step.shape.back())).constant() <= kMostFoldedMultiplications;
  }
  Dim allowed = kMostFoldedGrowth;
  for (const BufferId id : reads) allowed = allowed + product(plan.buffer(id).shape);
  return points.constant() <= allowed.constant();
}

}  // namespace

std::vector<bool> constant_buffers(const Plan& plan) {
  std::vector<bool> constant;
  for (const Buffer& buffer : plan.buffers) {
    constant.push_back(buffer.role == BufferRole::kConstant || buffer.role == BufferRole::kTemporary);
  }
  for (const Step& step : plan.steps) {
    const std::vector<BufferId> reads = buffers_read(step);
    const bool folds =
        std::all_of(reads.begin(), reads.end(), [&](BufferId id) { return constant[static_cast<size_t>(id)]; }) &&
        is_fixed(plan, step) && is_small_enough(plan, step, reads);
    for (const BufferId id : buffers_written(step))
      constant[static_cast<size_t>(id)] = constant[static_cast<size_t>(id)] && folds;
  }
  return constant;
}

void fold_constants(Plan& plan) {
  const std::vector<bool> constant = constant_buffers(plan);
  std::vector<void*> memory(plan.buffers.size());
  std::vector<BufferId> folded;
  for (Step& step : plan.steps) {
    const std::vector<BufferId> written = buffers_written(step);
    if (written.empty() || !constant[static_cast<size_t>(written[0])]) continue;
    for (const BufferId id : written) {
      if (memory[static_cast<size_t>(id)] != nullptr) continue;
      Buffer& buffer = plan.buffer(id);
      buffer.data = Tensor(buffer.type, evaluate(buffer.shape, {}));
      memory[static_cast<size_t>(id)] = buffer.data.data();
      folded.push_back(id);
    }
    interpret(plan, step, {}, memory);
    step = {};
  }
  for (const BufferId id : folded) plan.buffer(id).role = BufferRole::kConstant;
}

}  // namespace pliant
