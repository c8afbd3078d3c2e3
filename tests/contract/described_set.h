#pragma once

#include <algorithm>
#include <optional>

#include "contract/graph_contract.h"
#include "contract/rules.h"

namespace pliant::testing {

/// Answers from a contract's description alone, as a reader of `inspect` would.
class DescribedSet {
 public:
  explicit DescribedSet(const Contract& contract)
      : signature_(contract.details().variants().signature()), rules_(derive_rules(contract.details().variants())) {}

  /// Nothing where the description says that it does not apply.
  std::optional<bool> contains(const Shapes& shapes, const Values& values = {}) const {
    std::vector<Problem> problems;
    const Point point = signature_.read(shapes, values, problems);
    if (!problems.empty()) return false;
    const auto holds = [&](const Relation& relation) { return evaluate(relation.holds, point) != 0; };
    if (!rules_.example) return false;
    if (!std::ranges::all_of(rules_.guards, holds)) return std::nullopt;
    for (int id = 0; id < signature_.count(); ++id) {
      if (!rules_.sizes[static_cast<size_t>(id)].contains(signature_.size_at(point, id))) return false;
    }
    return std::ranges::all_of(rules_.relations, holds);
  }

 private:
  const Signature& signature_;
  Rules rules_;
};

}  // namespace pliant::testing
