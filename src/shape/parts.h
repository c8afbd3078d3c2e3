#pragma once

#include <span>
#include <unordered_map>
#include <vector>

#include "shape/dim.h"

namespace pliant {

/// Every expression within `roots` that is not a constant, once, and each after its operands.
Dims parts_of(std::span<const Dim> roots);

/// Symbol ids, in rising order.
using SymbolSet = std::vector<int>;

bool contains(const SymbolSet& set, int symbol);
bool includes(const SymbolSet& set, const SymbolSet& subset);
SymbolSet united(const SymbolSet& a, const SymbolSet& b);

/// Finds the symbols that Dims use. It remembers its work.
class SymbolFinder {
 public:
  const SymbolSet& operator()(Dim dim);

 private:
  std::unordered_map<Dim, SymbolSet> found_;
  SymbolSet none_;
};

}  // namespace pliant
