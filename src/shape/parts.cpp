#include "shape/parts.h"

#include <algorithm>
#include <iterator>
#include <unordered_set>

namespace pliant {
namespace {

// Keeps its own stack, since a deep network gives a deep expression.
template <typename IsDone, typename Visit>
void walk(Dim root, const IsDone& is_done, const Visit& visit) {
  if (root.is_constant() || is_done(root)) return;
  std::vector<std::pair<Dim, size_t>> stack{{root, 0}};
  while (!stack.empty()) {
    auto& [dim, next] = stack.back();
    if (next == dim.operands().size()) {
      visit(dim);
      stack.pop_back();
      continue;
    }
    const Dim operand = dim.operands()[next++];
    if (!operand.is_constant() && !is_done(operand)) stack.emplace_back(operand, 0);
  }
}

}  // namespace

Dims parts_of(std::span<const Dim> roots) {
  Dims parts;
  std::unordered_set<Dim> seen;
  for (const Dim root : roots) {
    walk(
        root, [&](Dim dim) { return seen.contains(dim); },
        [&](Dim dim) {
          seen.insert(dim);
          parts.push_back(dim);
        });
  }
  return parts;
}

bool contains(const SymbolSet& set, int symbol) { return std::binary_search(set.begin(), set.end(), symbol); }

bool includes(const SymbolSet& set, const SymbolSet& subset) {
  return std::includes(set.begin(), set.end(), subset.begin(), subset.end());
}

SymbolSet united(const SymbolSet& a, const SymbolSet& b) {
  SymbolSet both;
  std::set_union(a.begin(), a.end(), b.begin(), b.end(), std::back_inserter(both));
  return both;
}

const SymbolSet& SymbolFinder::operator()(Dim dim) {
  if (dim.is_constant()) return none_;
  walk(
      dim, [&](Dim part) { return found_.contains(part); },
      [&](Dim part) {
        SymbolSet set;
        if (part.kind() == DimKind::kSymbol) set.push_back(part.id());
        for (const Dim operand : part.operands()) {
          if (!operand.is_constant()) set = united(set, found_.at(operand));
        }
        found_.emplace(part, std::move(set));
      });
  return found_.at(dim);
}

}  // namespace pliant
