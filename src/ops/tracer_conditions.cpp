#include <algorithm>

#include "base/fail.h"
#include "ops/tracer.h"
#include "shape/evaluate.h"
#include "shape/integer.h"
#include "shape/terms.h"

namespace pliant {
namespace {

bool can_be_one(Dim size) { return equal(size, 1) != 0; }

}  // namespace

void Tracer::require(Dim holds, Rule rule, std::string demand, std::vector<Operand> operands) {
  if (holds == 0 && is_guessing_) throw Undecided{};
  if (holds == 1 || (holds != 0 && !required_.insert(holds).second)) return;
  const bool may_not_apply = (in_possible_body_ || is_guessing_) && rule != Rule::kGuard;
  const bool is_left_to_run = may_not_apply || needs_a_run({&holds, 1});
  std::erase_if(operands, [&](const Operand& operand) { return needs_a_run({&operand.size, 1}); });
  (is_left_to_run ? trace_.run_time_conditions : trace_.conditions)
      .push_back({holds, rule, node_, std::move(demand), std::move(operands)});
  if (holds == 0) throw Stop{};
}

bool Tracer::is_special_case() const {
  return std::ranges::count(trace_.conditions, Rule::kGuard, &Condition::rule) > 0 ||
         std::ranges::count(options_.replacements, Dim{}) > 0;
}

Dim Tracer::require_equal(const Operand& a, const Operand& b, std::string demand) {
  require(equal(a.size, b.size), Rule::kEqual, std::move(demand), {a, b});
  return b.size.is_constant() || needs_a_run({&a.size, 1}) ? b.size : a.size;
}

void Tracer::require_at_least(const Operand& a, const Operand& b, std::string demand) {
  require(less_equal(b.size, a.size), Rule::kAtLeast, std::move(demand), {a, b});
}

Dim Tracer::require_broadcast(const Operand& a, const Operand& b, size_t axis) {
  if (a.size == b.size || b.size == 1) return a.size;
  if (a.size == 1) return b.size;
  // A size that has been broadcast with the other before needs no second condition.
  if (broadcast(a.size, b.size) == a.size && can_be_one(a.size)) return a.size;
  if (broadcast(b.size, a.size) == b.size && can_be_one(b.size)) return b.size;
  require(either(equal(a.size, b.size), either(equal(a.size, 1), equal(b.size, 1))), Rule::kBroadcast,
          fmt::format("needs sizes on axis {} that are equal or 1", axis), {a, b});
  const bool second_decides = b.size.is_constant() || (can_be_one(a.size) && !can_be_one(b.size));
  return second_decides ? b.size : broadcast(a.size, b.size);
}

Dims Tracer::broadcast_shape(const std::vector<Value>& values) {
  size_t rank = 0;
  for (const Value& value : values) rank = std::max(rank, value.rank());
  Dims shape;
  for (size_t axis = 0; axis < rank; ++axis) {
    Operand size{1};
    for (const Value& value : values) {
      if (axis + value.rank() < rank) continue;
      const Operand next = value.size(axis + value.rank() - rank);
      const Dim joint = require_broadcast(size, next, axis);
      if (joint != size.size) size = joint == next.size ? next : Operand{joint};
    }
    shape.push_back(size.size);
  }
  return shape;
}

bool Tracer::hint_holds() {
  while (conditions_met_ < trace_.conditions.size() && evaluate(trace_.conditions[conditions_met_].holds, hint_) != 0) {
    ++conditions_met_;
  }
  return conditions_met_ == trace_.conditions.size();
}

bool Tracer::decide(Dim condition, bool usually) {
  if (condition.is_constant()) return condition != 0;
  const bool is_guess = needs_a_run({&condition, 1});
  is_guessing_ = is_guessing_ || is_guess;
  if (required_.contains(condition) || required_.contains(negate(condition))) return required_.contains(condition);
  const bool hint_tells = has_hint_ && !is_guess && hint_holds();
  const bool answer = hint_tells ? evaluate(condition, hint_) != 0 : usually;
  require(answer ? condition : negate(condition), Rule::kGuard, "", {});
  return answer;
}

int64_t Tracer::decide(Dim number) {
  if (number.is_constant()) return number.constant();
  if (needs_a_run({&number, 1})) throw Undecided{};
  if (!hint_holds()) throw Stop{};
  const int64_t answer = evaluate(number, hint_);
  // The lowest number cannot be subtracted, as an equality would, and no operator tells it from its neighbours.
  require(answer == kLowest ? less(number, kLowest / 2) : equal(number, answer), Rule::kGuard, "", {});
  return answer;
}

bool Tracer::is_positive(Dim size) const {
  if (size.bounds().low >= 1 || positive_.contains(size)) return true;
  const Monomial parts = as_monomial(size);
  return parts.coefficient > 0 && std::all_of(parts.factors.begin(), parts.factors.end(), [&](Dim factor) {
           return factor.bounds().low >= 1 || positive_.contains(factor);
         });
}

}  // namespace pliant
