#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "contract/origin.h"
#include "contract/variants.h"
#include "shape/valid_set.h"

namespace pliant {

/// A condition that ties several axes together.
struct Relation {
  /// Simplified for the sizes that the axes may have.
  Dim holds;
  const Node* node = nullptr;
};

/// The accepted shapes, as a set of sizes for each axis and the relations between axes.
struct Rules {
  /// An accepted point; absent if none was found.
  std::optional<Point> example;
  /// The variant that `relations` describe: the example's.
  std::shared_ptr<const Variant> variant;
  /// By symbol.
  std::vector<ValidSet> sizes;
  std::vector<Relation> relations;
  /// The variant's guards that the sizes do not settle. Where one is false, other rules may hold.
  std::vector<Relation> guards;
  /// The symbols whose sets rest on samples: a condition on several axes was seen to come apart into one for each.
  SymbolSet sampled;
  /// The conditions on several axes that are left out because every sampled point met them.
  int left_out = 0;
};

Rules derive_rules(const Variants& variants);

/// Shorter formulas that have the same values wherever each axis has a valid size.
Dims simplify_within(const Signature& signature, const Rules& rules, const Dims& formulas);

/// The weight or constant that leaves an axis only one size. kUnknown if the axis has several.
Origin what_fixes(const Variants& variants, const Rules& rules, int symbol);

}  // namespace pliant
