#include "backends/cpu/sizes.h"

namespace pliant::cpu {

Dim Sizes::concrete(Dim dim) {
  if (dim.is_constant()) return dim;
  if (dim.kind() == DimKind::kSymbol) return symbols_[static_cast<size_t>(dim.id())];
  if (const auto found = done_.find(dim); found != done_.end()) return found->second;
  Dims operands;
  for (const Dim operand : dim.operands()) operands.push_back(concrete(operand));
  const Dim result = dim.kind() == DimKind::kIndex ? pool_.index(static_cast<size_t>(dim.id()), operands[0])
                                                   : with_operands(dim, operands);
  done_.emplace(dim, result);
  return result;
}

std::vector<int64_t> Sizes::values(const Dims& dims) {
  std::vector<int64_t> result;
  for (const Dim dim : dims) result.push_back(value(dim));
  return result;
}

}  // namespace pliant::cpu
