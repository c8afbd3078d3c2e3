#pragma once

#include "backends/cuda/attention_variant.h"

namespace pliant::cuda {

/// The kernel and tiling for a simplified problem. Throws if no kernel fits in the target's shared memory.
AttentionVariant choose_attention_variant(const AttentionProblem& problem, const AttentionTarget& target);

}  // namespace pliant::cuda
