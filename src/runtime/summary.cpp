#include "runtime/summary.h"

#include <fmt/core.h>

#include <set>

#include "base/text.h"
#include "plan/algorithm.h"

namespace pliant {

std::string summarise(const Plan& plan, const Step& step, const Binding& binding) {
  if (const auto* routine = std::get_if<Routine>(&step.primitive)) {
    const std::vector<BufferId>& sized = routine->operands.empty() ? routine->results : routine->operands;
    return name_of(*routine->algorithm) + " " + to_string(binding.values(plan.buffer(sized.front()).shape));
  }
  const std::string shape = to_string(binding.values(step.shape));
  std::string text = (has_reduction(step) ? "Rows " : "Map ") + shape;
  if (const auto* matmul = std::get_if<MatMul>(&step.primitive)) {
    text = fmt::format("MatMul {} by {}", shape, binding.value(matmul->a.shape.back()));
  } else if (const auto* conv = std::get_if<Conv>(&step.primitive)) {
    const Shape kernel = binding.values(conv->weights.shape);
    text = fmt::format("Conv {} by {}", shape, to_string(Shape(kernel.begin() + 1, kernel.end())));
    if (conv->strides.back() > 1) text += fmt::format(" stride {}", conv->strides.back());
  } else if (const auto* attention = std::get_if<Attention>(&step.primitive)) {
    text = fmt::format("Attention {} by {} keys{}{}", shape, binding.value(attention->k.shape[step.shape.size() - 2]),
                       attention->bias ? " +bias" : "", attention->positions ? " +positions" : "");
  }

  std::set<std::string_view> functions;
  int tensors = 0;
  visit(expressions_of(step), [&](const Expr& expr) {
    if (expr->op >= Op::kExp && expr->op <= Op::kGeluTanh) functions.insert(name_of(expr->op));
    if (expr->op == Op::kLoad && plan.buffer(expr->buffer).role != BufferRole::kConstant) ++tensors;
  });
  for (const std::string_view function : functions) text += fmt::format(" +{}", function);
  return tensors == 0 ? text : text + ", " + counted(tensors, "load");
}

}  // namespace pliant
