#include "shape/periodicity.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <unordered_map>

#include "shape/evaluate.h"
#include "shape/parts.h"

namespace pliant {
namespace {

constexpr int64_t kLongestPeriod = 1 << 20;
// Below this, doubles hold integers exactly and no product here overflows.
constexpr double kLargestTerm = 0x1p40;

// How an expression f behaves for all sizes s >= from:
//   f(s + period) = f(s) + step, and low <= f(s) - s * step / period <= high.
struct Tail {
  int64_t from = 1;
  int64_t period = 1;
  int64_t step = 0;
  double low = 0;
  double high = 0;

  double slope() const { return static_cast<double>(step) / static_cast<double>(period); }
  bool is_constant() const { return step == 0 && low == high; }
};
using MaybeTail = std::optional<Tail>;

Tail constant(double value, int64_t from = 1) { return {.from = from, .low = value, .high = value}; }

MaybeTail checked(Tail tail) {
  const double largest = std::max({std::abs(static_cast<double>(tail.step)), std::abs(tail.low), std::abs(tail.high)});
  if (tail.period > kLongestPeriod || largest > kLargestTerm) return std::nullopt;
  if (tail.is_constant()) tail.period = 1;
  return tail;
}

MaybeTail scaled(MaybeTail a, double factor) {
  if (!a || std::abs(static_cast<double>(a->step) * factor) > kLargestTerm) return std::nullopt;
  const double low = a->low * factor;
  const double high = a->high * factor;
  const auto step = static_cast<int64_t>(static_cast<double>(a->step) * factor);
  return checked({a->from, a->period, step, std::min(low, high), std::max(low, high)});
}

MaybeTail sum(MaybeTail a, MaybeTail b) {
  if (!a || !b) return std::nullopt;
  const int64_t period = std::lcm(a->period, b->period);
  const int64_t step = a->step * (period / a->period) + b->step * (period / b->period);
  return checked({std::max(a->from, b->from), period, step, a->low + b->low, a->high + b->high});
}

MaybeTail difference(MaybeTail a, MaybeTail b) { return sum(a, scaled(b, -1)); }

MaybeTail starting(MaybeTail a, int64_t from) {
  if (a) a->from = std::max(a->from, from);
  return a;
}

// Any function of expressions that only repeat also repeats.
MaybeTail repeating(std::span<const MaybeTail> operands, Interval bounds) {
  Tail tail{.low = static_cast<double>(bounds.low), .high = static_cast<double>(bounds.high)};
  for (const MaybeTail& operand : operands) {
    if (!operand || operand->step != 0 || tail.period > kLongestPeriod) return std::nullopt;
    tail.from = std::max(tail.from, operand->from);
    tail.period = std::lcm(tail.period, operand->period);
  }
  return checked(tail);
}

struct Sign {
  bool positive = false;
  int64_t from = 1;
};

// The sign that an expression keeps in the end, if it also stays away from zero.
std::optional<Sign> final_sign(MaybeTail a) {
  if (!a) return std::nullopt;
  if (a->step == 0) {
    if (a->low < 0.5 && a->high > -0.5) return std::nullopt;
    return Sign{a->low > 0, a->from};
  }
  const double crossing = (1 + (a->step > 0 ? -a->low : a->high)) / std::abs(a->slope());
  if (crossing > kLargestTerm) return std::nullopt;
  return Sign{a->step > 0, std::max(a->from, static_cast<int64_t>(std::max(crossing, 0.0)) + 2)};
}

MaybeTail divided(MaybeTail a, MaybeTail b, bool remainder) {
  if (!a || !b || !b->is_constant() || b->low < 1) return std::nullopt;
  const auto divisor = static_cast<int64_t>(b->low);
  const int64_t from = std::max(a->from, b->from);
  const int64_t repeats = divisor / std::gcd(a->step, divisor);
  if (repeats > kLongestPeriod) return std::nullopt;
  if (remainder) return checked({from, a->period * repeats, 0, 0, b->low - 1});
  return checked({from, a->period * repeats, a->step * repeats / divisor, a->low / b->low - 1, a->high / b->low});
}

MaybeTail multiplied(MaybeTail a, MaybeTail b) {
  if (!a || !b) return std::nullopt;
  if (b->is_constant()) return starting(scaled(a, b->low), b->from);
  if (a->is_constant()) return starting(scaled(b, a->low), a->from);
  if (a->step != 0 || b->step != 0) return std::nullopt;
  const double largest = std::max(-a->low, a->high) * std::max(-b->low, b->high);
  return checked({std::max(a->from, b->from), std::lcm(a->period, b->period), 0, -largest, largest});
}

// One of two expressions, picked by something that repeats. They must grow alike.
MaybeTail one_of(MaybeTail picker, MaybeTail a, MaybeTail b) {
  const MaybeTail gap = difference(a, b);
  if (!picker || picker->step != 0 || !gap || gap->step != 0) return std::nullopt;
  const int64_t period = std::lcm(picker->period, std::lcm(a->period, b->period));
  if (period > kLongestPeriod) return std::nullopt;
  return checked({std::max(picker->from, gap->from), period, a->step * (period / a->period), std::min(a->low, b->low),
                  std::max(a->high, b->high)});
}

MaybeTail extreme(MaybeTail a, MaybeTail b, bool larger) {
  const MaybeTail gap = difference(a, b);
  if (const auto sign = final_sign(gap)) return starting(sign->positive == larger ? a : b, sign->from);
  return one_of(gap, a, b);
}

MaybeTail selected(MaybeTail condition, MaybeTail then, MaybeTail otherwise) {
  if (const auto sign = final_sign(condition)) return starting(then, sign->from);
  if (condition && condition->is_constant()) return starting(otherwise, condition->from);
  return one_of(condition, then, otherwise);
}

MaybeTail logical(Dim dim, std::span<const MaybeTail> operands) {
  const double decisive = dim.kind() == DimKind::kOr ? 1 : 0;
  bool all_constant = true;
  int64_t from = 1;
  for (const MaybeTail& operand : operands) {
    const bool is_constant = operand && operand->is_constant();
    if (is_constant && operand->low == decisive) return operand;
    all_constant = all_constant && is_constant;
    if (is_constant) from = std::max(from, operand->from);
  }
  return all_constant ? constant(1 - decisive, from) : repeating(operands, {0, 1});
}

MaybeTail tail_of(Dim dim, std::span<const MaybeTail> in) {
  MaybeTail result;
  switch (dim.kind()) {
    case DimKind::kSymbol: return Tail{.step = 1};
    case DimKind::kSum:
      result = constant(static_cast<double>(dim.constant()));
      for (size_t i = 0; i < in.size(); ++i) {
        result = sum(result, scaled(in[i], static_cast<double>(dim.coefficients()[i])));
      }
      return result;
    case DimKind::kProduct: return std::accumulate(in.begin() + 1, in.end(), in[0], multiplied);
    case DimKind::kFloorDiv:
    case DimKind::kMod: return divided(in[0], in[1], dim.kind() == DimKind::kMod);
    case DimKind::kMin:
    case DimKind::kMax:
      result = in[0];
      for (const MaybeTail& other : in.subspan(1)) result = extreme(result, other, dim.kind() == DimKind::kMax);
      return result;
    case DimKind::kBroadcast: return selected(difference(in[0], constant(1)), in[0], in[1]);
    case DimKind::kSelect: return selected(in[0], in[1], in[2]);
    case DimKind::kIsZero:
    case DimKind::kIsNonNegative:
      if (const auto sign = final_sign(in[0])) {
        return constant(dim.kind() == DimKind::kIsNonNegative && sign->positive ? 1 : 0, sign->from);
      }
      return in[0] && in[0]->is_constant() ? constant(1, in[0]->from) : repeating(in, {0, 1});
    case DimKind::kAnd:
    case DimKind::kOr: return logical(dim, in);
    default: return std::nullopt;
  }
}

}  // namespace

std::optional<Periodicity> combined(std::optional<Periodicity> a, std::optional<Periodicity> b) {
  if (!a || !b || std::lcm(a->period, b->period) > kLongestPeriod) return std::nullopt;
  return Periodicity{std::max(a->from, b->from), std::lcm(a->period, b->period)};
}

std::optional<Periodicity> prove_periodicity(const Dims& conditions, int symbol, std::span<const int64_t> point) {
  const Dims parts = parts_of(conditions);
  DimProgram program;
  for (const Dim part : parts) program.add(part);
  std::vector<int64_t> slots(program.size());
  program.run(point, {}, slots);

  SymbolFinder symbols_in;
  std::unordered_map<Dim, MaybeTail> tails;
  const auto tail = [&](Dim dim) -> MaybeTail {
    return dim.is_constant() ? checked(constant(static_cast<double>(dim.constant()))) : tails.at(dim);
  };
  for (const Dim part : parts) {
    if (!contains(symbols_in(part), symbol)) {
      tails[part] = checked(constant(static_cast<double>(slots[program.add(part)])));
      continue;
    }
    std::vector<MaybeTail> operands;
    for (const Dim operand : part.operands()) operands.push_back(tail(operand));
    tails[part] = tail_of(part, operands);
  }

  std::optional<Periodicity> all = Periodicity{};
  for (const Dim condition : conditions) {
    const MaybeTail answer = tail(condition);
    // A condition that ends up false settles the answer, whatever the others do.
    if (answer && answer->is_constant() && answer->low == 0) return Periodicity{answer->from, 1};
    all = answer ? combined(all, Periodicity{answer->from, answer->period}) : std::nullopt;
  }
  return all;
}

}  // namespace pliant
