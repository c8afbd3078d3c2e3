#include "passes/value_ranges.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <deque>
#include <unordered_map>
#include <unordered_set>

#include "base/element.h"
#include "base/half.h"
#include "base/parallel.h"
#include "passes/editing.h"
#include "plan/algorithm.h"

namespace pliant {
namespace {

bool fits_in_half(const Tensor& tensor) {
  if (!is_float(tensor.type()) || tensor.type() == DType::kF16) return true;
  const Tensor singles = tensor.converted(DType::kF32);
  const auto* bytes = static_cast<const char*>(singles.data());
  const auto too_large = [&](int64_t i) {
    int32_t bits = 0;
    std::memcpy(&bits, bytes + 4 * i, 4);
    return (bits & 0x7fffffff) > std::bit_cast<int32_t>(kLargestHalf) ? 1 : 0;
  };
  constexpr int64_t kBlock = 64;  // a fixed count lets the compiler use vectors
  int32_t found = 0;
  int64_t done = 0;
  for (; done + kBlock <= singles.count(); done += kBlock) {
    for (int64_t i = 0; i < kBlock; ++i) found |= too_large(done + i);
  }
  for (; done < singles.count(); ++done) found |= too_large(done);
  return found == 0;
}

/// Whether even its largest element would lose digits in fp16, or vanish.
bool is_below_half(const Tensor& tensor) {
  constexpr double kSmallestNormalHalf = 0x1p-14;
  if (!is_float(tensor.type()) || tensor.type() == DType::kF16) return false;
  double largest = 0;
  for (int64_t i = 0; i < tensor.count() && largest < kSmallestNormalHalf; ++i)
    largest = std::max(largest, std::abs(read_real(tensor.type(), tensor.data(), i)));
  return largest > 0 && largest < kSmallestNormalHalf;
}

class HugeFinder {
 public:
  HugeFinder(const Plan& plan, DType narrow)
      : plan_(plan), is_half_(narrow == DType::kF16), huge_(plan.buffers.size()) {}

  std::vector<bool> run(const std::vector<bool>& kept) {
    const Uses uses(plan_);
    run_in_parallel(is_half_ ? huge_.size() : 0, [&](size_t number) {
      const auto id = static_cast<BufferId>(number);
      huge_[number] = is_constant(id) && !uses.readers(id).empty() && !fits_in_half(plan_.buffer(id).data);
    });
    for (size_t i = 0; i < plan_.steps.size(); ++i) {
      if (is_half_) mark_tiny_weights(plan_.steps[i]);
      mark_results(plan_.steps[i], kept[i]);
    }
    return {huge_.begin(), huge_.end()};
  }

 private:
  bool is_huge(BufferId id) const { return huge_[static_cast<size_t>(id)]; }
  bool is_constant(BufferId id) const { return plan_.buffer(id).role == BufferRole::kConstant; }

  /// Tiny weights give tiny results, unless something is added to those.
  void mark_tiny_weights(const Step& step) {
    if (!std::holds_alternative<MatMul>(step.primitive) && !std::holds_alternative<Conv>(step.primitive)) return;
    for (const View* view : views_of(step.primitive)) {
      if (!is_constant(view->buffer) || !is_below_half(plan_.buffer(view->buffer).data)) continue;
      huge_[static_cast<size_t>(view->buffer)] = true;
      if (!std::ranges::all_of(loads_of(step), [&](const Expr& load) { return is_constant(load->buffer); })) continue;
      for (const BufferId id : buffers_written(step)) huge_[static_cast<size_t>(id)] = is_float(plan_.buffer(id).type);
    }
  }

  bool result_is_huge(const Step& step) const {
    if (const auto* attention = std::get_if<Attention>(&step.primitive)) return is_huge(attention->v.buffer);
    // With no weights in it, nothing has trained a product to stay small: it is attention that is not normalised.
    const auto* matmul = std::get_if<MatMul>(&step.primitive);
    return matmul != nullptr && !is_constant(matmul->a.buffer) && !is_constant(matmul->b.buffer);
  }

  void mark_results(const Routine& routine, bool kept) {
    const auto* scatter = std::get_if<Scatter>(&routine.algorithm->kind);
    const bool keeps_range =
        std::holds_alternative<Recurrence>(routine.algorithm->kind) || (scatter != nullptr && !scatter->combine);
    if (!kept && keeps_range && std::ranges::none_of(routine.operands, [&](BufferId id) { return is_huge(id); }))
      return;
    for (const BufferId id : routine.results) huge_[static_cast<size_t>(id)] = is_float(plan_.buffer(id).type);
  }

  void mark_results(const Step& step, bool kept) {
    if (const auto* routine = std::get_if<Routine>(&step.primitive)) return mark_results(*routine, kept);
    std::unordered_map<Expr, bool> huge;
    visit(expressions_of(step), [&](const Expr& expr) {
      if (expr->op == Op::kResult) {
        huge[expr] = kept || result_is_huge(step);
      } else if (expr->op == Op::kLoad) {
        huge[expr] = is_huge(expr->buffer) || (kept && !is_constant(expr->buffer));
      } else {
        huge[expr] = can_be_huge(expr, huge);
      }
    });
    for (const Store& store : step.stores) {
      if (huge.at(store.value)) huge_[static_cast<size_t>(store.place->buffer)] = true;
    }
  }

  bool can_be_huge(const Expr& expr, const std::unordered_map<Expr, bool>& huge) const {
    const std::vector<Expr>& args = expr->args;
    const auto is_data = [](const Expr& part) { return part->op == Op::kLoad || part->op == Op::kResult; };
    const auto is_normaliser = [](const Expr& part) {
      return part->op == Op::kDiv && contains(part->args[1], [](const Expr& inner) { return is_reduction(inner->op); });
    };
    switch (expr->op) {
      case Op::kConstant:
        return is_half_ && std::abs(expr->constant.real) > kLargestHalf && std::isfinite(expr->constant.real);
      case Op::kExp:
      case Op::kPow:
      case Op::kReduceSum:
      case Op::kReduceProduct: return true;
      case Op::kSqrt:
      case Op::kLog:
      case Op::kSin:
      case Op::kCos:
      case Op::kAtan:
      case Op::kTanh:
      case Op::kErf:
      case Op::kSigmoid: return false;
      case Op::kDiv:
        if (contains(args[1], is_data)) return false;                                // a ratio
        return huge.at(args[0]->op == Op::kReduceSum ? args[0]->args[0] : args[0]);  // perhaps a mean
      case Op::kMul:
        if (args[0] == args[1]) return true;
        if (is_normaliser(args[0]) || is_normaliser(args[1])) return false;
        break;
      default: break;
    }
    return is_float(expr->type) && std::any_of(args.begin(), args.end(), [&](const Expr& arg) { return huge.at(arg); });
  }

  const Plan& plan_;
  bool is_half_;
  std::deque<bool> huge_;  // not packed into bits, since threads fill it
};

bool needs_exact_operand(const Expr& expr) {
  switch (expr->op) {
    case Op::kFloor:
    case Op::kCeil:
    case Op::kRoundEven:
    case Op::kRemainder:
    case Op::kSin:
    case Op::kCos: return true;
    case Op::kCast: return expr->type == DType::kI64;
    default: return false;
  }
}

/// Marks the buffers whose elements flow into `value` as real numbers.
void mark_sources(const Expr& value, std::unordered_set<Expr>& seen, std::vector<bool>& exact) {
  if (!is_float(value->type) || !seen.insert(value).second) return;
  if (value->op == Op::kLoad) exact[static_cast<size_t>(value->buffer)] = true;
  for (const Expr& arg : value->args) mark_sources(arg, seen, exact);
}

}  // namespace

std::vector<bool> find_huge_buffers(const Plan& plan, DType narrow, const std::vector<bool>& kept) {
  return HugeFinder(plan, narrow).run(kept);
}

std::vector<bool> find_exact_buffers(const Plan& plan) {
  std::vector<bool> exact(plan.buffers.size());
  for (auto step = plan.steps.rbegin(); step != plan.steps.rend(); ++step) {
    if (const auto* routine = std::get_if<Routine>(&step->primitive)) {
      for (const BufferId id : routine->operands) exact[static_cast<size_t>(id)] = true;
    }
    std::unordered_set<Expr> seen;
    for (const Store& store : step->stores) {
      if (exact[static_cast<size_t>(store.place->buffer)]) mark_sources(store.value, seen, exact);
    }
    visit(expressions_of(*step), [&](const Expr& expr) {
      if (needs_exact_operand(expr)) mark_sources(expr->args[0], seen, exact);
    });
  }
  return exact;
}

}  // namespace pliant
