#include <fmt/core.h>

#include <unordered_map>

#include "base/text.h"
#include "plan/algorithm.h"
#include "plan/plan.h"
#include "shape/real.h"

namespace pliant {
namespace {

std::string buffer_name(const Plan& plan, BufferId id) {
  const Buffer& buffer = plan.buffer(id);
  const char role = std::string_view("tioc").at(static_cast<size_t>(buffer.role));
  return fmt::format("{}{}{}", role, id, buffer.type == DType::kF16 ? "h" : buffer.type == DType::kBF16 ? "b" : "");
}

std::string view_text(const Plan& plan, const View& view) {
  const std::string offset = view.offset == 0 ? "" : "+" + to_string(view.offset);
  return fmt::format("{}{} {} by {}", buffer_name(plan, view.buffer), offset, to_string(view.shape),
                     to_string(view.strides));
}

std::string buffer_lines(const Plan& plan, std::string_view label, const std::vector<BufferId>& ids) {
  std::string text;
  for (const BufferId id : ids)
    text += fmt::format("\n    {} {} {}", label, buffer_name(plan, id), to_string(plan.buffer(id).shape));
  return text;
}

std::string heading(const Plan& plan, const Step& step) {
  std::string text = "Map";
  if (std::holds_alternative<MatMul>(step.primitive)) text = "MatMul";
  if (const auto* conv = std::get_if<Conv>(&step.primitive)) {
    text =
        "Conv stride " + to_string(conv->strides) + (conv->groups > 1 ? fmt::format(" groups {}", conv->groups) : "");
  }
  if (const auto* attention = std::get_if<Attention>(&step.primitive)) {
    text = "Attention";
    if (attention->positions)
      text += fmt::format(" positions {}x{}", attention->positions->height, attention->positions->width);
  }
  const auto* routine = std::get_if<Routine>(&step.primitive);
  text = routine != nullptr ? name_of(*routine->algorithm) : text + " " + to_string(step.shape);
  if (!step.nodes.empty()) text += "  " + step.nodes.front();
  if (routine != nullptr)
    text += buffer_lines(plan, "of", routine->operands) + buffer_lines(plan, "to", routine->results);
  for (const View* view : views_of(step.primitive)) text += "\n    of " + view_text(plan, *view);
  return text;
}

std::string expr_text(const Plan& plan, const Expr& expr, const std::vector<std::string>& args) {
  switch (expr->op) {
    case Op::kConstant:
      return is_float(expr->type) ? fmt::format("{:g}", expr->constant.real) : std::to_string(expr->constant.integer);
    case Op::kDim:
    case Op::kRealDim: return "{" + to_string(expr->dim) + "}";
    case Op::kResult: return "result";
    case Op::kLoad:
      return fmt::format("{}[{}{}{}]", buffer_name(plan, expr->buffer), to_string(plan.position(expr)),
                         args.empty() ? "" : ", at " + join(args, ", "),
                         expr->dim == 1 ? "" : " if " + to_string(expr->dim));
    case Op::kCast: return fmt::format("{}({})", name_of(expr->type), args[0]);
    default: return fmt::format("{}({})", name_of(expr->op), join(args, ", "));
  }
}

}  // namespace

std::string to_string(const Plan& plan, const Step& step) {
  std::vector<Expr> roots;
  for (const Store& store : step.stores) roots.insert(roots.end(), {store.value, store.place});
  std::unordered_map<Expr, int> uses;
  for (const Expr& root : roots) ++uses[root];
  visit(roots, [&](const Expr& expr) {
    for (const Expr& arg : expr->args) ++uses[arg];
  });

  std::string text = heading(plan, step);
  std::unordered_map<Expr, std::string> spelled;
  int named = 0;
  visit(roots, [&](const Expr& expr) {
    std::vector<std::string> args;
    for (const Expr& arg : expr->args) args.push_back(spelled.at(arg));
    spelled[expr] = expr_text(plan, expr, args);
    if (uses[expr] > 1 && spelled[expr].size() > 12) {
      text += fmt::format("\n    v{} = {}", named, spelled[expr]);
      spelled[expr] = fmt::format("v{}", named++);
    }
  });
  for (const Store& store : step.stores)
    text += fmt::format("\n    {} = {}", spelled[store.place], spelled[store.value]);
  return text;
}

std::string to_string(const Plan& plan) {
  std::string text;
  for (size_t i = 0; i < plan.steps.size(); ++i) text += fmt::format("{}: {}\n", i, to_string(plan, plan.steps[i]));
  return text;
}

}  // namespace pliant
