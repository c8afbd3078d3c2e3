#pragma once

#include <string>
#include <unordered_set>

#include "contract/rules.h"

namespace pliant::interop {

/// What a trace says of a graph's values for all the inputs that it accepts. It points into the graph.
class KnownShapes {
 public:
  explicit KnownShapes(const Graph& graph);

  const Variants& variants() const { return variants_; }
  const Rules& rules() const { return rules_; }

  /// Null for a value that comes after `open_choice`.
  const TracedValue* find(const std::string& value) const;
  /// The first node where valid inputs go different ways, as at an If on a size. Null if they never do.
  const Node* open_choice() const { return open_choice_; }

 private:
  std::unordered_set<const Node*> live_guards() const;

  Variants variants_;
  Rules rules_;
  const Node* open_choice_ = nullptr;
  std::unordered_set<std::string> unknown_;
};

}  // namespace pliant::interop
