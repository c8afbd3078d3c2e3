#pragma once

#include "ops/registry.h"

namespace pliant {

/// The outputs of an operator whose sizes depend on data, each as long as it can ever be, and ending in zeros.
struct Padded {
  /// How much of them is real: int64 [1].
  Value count;
  Outputs outputs;
  /// For each output, the axis that is padded, if one is.
  std::vector<std::optional<size_t>> cut_axes;
};

Padded padded_non_zero(OpContext& op);
Padded padded_non_max_suppression(OpContext& op);
Padded padded_compress(OpContext& op);
Padded padded_unique(OpContext& op);

}  // namespace pliant
