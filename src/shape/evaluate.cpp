#include "shape/evaluate.h"

#include <algorithm>

#include "base/fail.h"
#include "shape/integer.h"
#include "shape/real.h"

namespace pliant {
namespace {

int64_t lookup(std::span<const int64_t> values, Dim dim) {
  if (static_cast<size_t>(dim.id()) >= values.size()) fail_internal("{} has no value", to_string(dim));
  return values[static_cast<size_t>(dim.id())];
}

/// `operand(i)` gives the value of the i-th operand.
template <typename Operand>
int64_t step(Dim dim, std::span<const int64_t> symbols, std::span<const int64_t> indices, Operand operand) {
  const size_t count = dim.operands().size();
  switch (dim.kind()) {
    case DimKind::kConstant: return dim.constant();
    case DimKind::kSymbol: return lookup(symbols, dim);
    case DimKind::kIndex: return lookup(indices, dim);
    case DimKind::kSum: {
      int64_t sum = dim.constant();
      for (size_t i = 0; i < count; ++i) sum = saturating_add(sum, saturating_mul(dim.coefficients()[i], operand(i)));
      return sum;
    }
    case DimKind::kProduct: {
      int64_t result = 1;
      for (size_t i = 0; i < count; ++i) result = saturating_mul(result, operand(i));
      return result;
    }
    case DimKind::kFloorDiv: return floor_quotient(operand(0), operand(1));
    case DimKind::kMod: return floor_remainder(operand(0), operand(1));
    case DimKind::kMin: return std::min(operand(0), operand(1));
    case DimKind::kMax: return std::max(operand(0), operand(1));
    case DimKind::kBroadcast: {
      const int64_t first = operand(0);
      return first == 1 ? operand(1) : first;
    }
    case DimKind::kSelect: return operand(0) != 0 ? operand(1) : operand(2);
    case DimKind::kIsZero: return operand(0) == 0 ? 1 : 0;
    case DimKind::kIsNonNegative: return operand(0) >= 0 ? 1 : 0;
    case DimKind::kAnd: return operand(0) != 0 && operand(1) != 0 ? 1 : 0;
    case DimKind::kOr: return operand(0) != 0 || operand(1) != 0 ? 1 : 0;
    case DimKind::kReal: return apply_real(static_cast<RealOp>(dim.id()), operand(0), count > 1 ? operand(1) : 0);
  }
  return 0;
}

/// Walks the expression as a tree, which is quickest for the small ones. Gives up when `budget` runs out.
int64_t walk(Dim dim, std::span<const int64_t> symbols, std::span<const int64_t> indices, int& budget) {
  if (--budget < 0) return 0;
  return step(dim, symbols, indices, [&](size_t i) { return walk(dim.operands()[i], symbols, indices, budget); });
}

}  // namespace

int64_t evaluate(Dim dim, std::span<const int64_t> symbols, std::span<const int64_t> indices) {
  int budget = 256;
  const int64_t value = walk(dim, symbols, indices, budget);
  if (budget >= 0) return value;
  DimProgram program;
  const size_t slot = program.add(dim);
  std::vector<int64_t> slots(program.size());
  program.run(symbols, indices, slots);
  return slots[slot];
}

std::vector<int64_t> evaluate(const Dims& dims, std::span<const int64_t> symbols) {
  std::vector<int64_t> values;
  values.reserve(dims.size());
  for (const Dim dim : dims) values.push_back(evaluate(dim, symbols));
  return values;
}

size_t DimProgram::add(Dim dim) {
  // An explicit stack, since a long chain of layers can nest deeper than the call stack allows.
  std::vector<Dim> pending{dim};
  while (!pending.empty()) {
    const Dim next = pending.back();
    const size_t waiting = pending.size();
    const auto operands = next.kind() == DimKind::kIndex ? std::span<const Dim>() : next.operands();
    if (!slots_.contains(next)) {
      for (const Dim operand : operands) {
        if (!slots_.contains(operand)) pending.push_back(operand);
      }
      if (pending.size() > waiting) continue;
      slots_.emplace(next, code_.size());
      code_.push_back({next, operands_.size()});
      for (const Dim operand : operands) operands_.push_back(static_cast<uint32_t>(slots_.at(operand)));
    }
    pending.pop_back();
  }
  return slots_.at(dim);
}

void DimProgram::run(std::span<const int64_t> symbols, std::span<const int64_t> indices,
                     std::span<int64_t> slots) const {
  for (size_t i = 0; i < code_.size(); ++i) {
    const uint32_t* operands = operands_.data() + code_[i].first_operand;
    slots[i] = step(code_[i].dim, symbols, indices, [&](size_t k) { return slots[operands[k]]; });
  }
}

}  // namespace pliant
