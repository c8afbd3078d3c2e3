#pragma once

#include <optional>
#include <ostream>
#include <string>
#include <vector>

#include "plan/plan.h"

namespace pliant::testing {

/// A plan of one Attention step. Its inputs are q, k and v as [batch, tokens, heads, size], or one tensor that holds
/// them side by side, and then the bias as [heads, queries, keys].
struct AttentionCase {
  std::string name{};
  int64_t batch = 1;
  int64_t heads = 1;
  /// With a grid, both are its area.
  int64_t queries = 0;
  int64_t keys = 0;
  int64_t head_size = 64;
  /// 0 means the head's size.
  int64_t value_size = 0;
  int64_t grid_height = 0;
  int64_t grid_width = 0;
  DType type = DType::kF16;
  std::optional<DType> output_type{};
  std::optional<DType> bias_type{};
  /// The bias is stored as [heads, keys, queries].
  bool bias_transposed = false;
  /// All batch items have the same keys and values.
  bool shared_keys = false;
  /// The queries and keys are symbols 0 and 1.
  bool varying = false;
  /// Times 1 / sqrt(head_size). At 12 and above, later keys outgrow earlier ones by more than fp16's range.
  float scale = 1;

  Plan make() const;
  std::vector<int64_t> symbols() const;
};

std::ostream& operator<<(std::ostream& stream, const AttentionCase& entry);

/// Odd sizes that reach every kernel's edges, small enough for the interpreter.
std::vector<AttentionCase> small_attention_cases();
/// Sizes at which a block takes several tiles of queries, or a tiling for a full GPU is chosen.
std::vector<AttentionCase> large_attention_cases();

}  // namespace pliant::testing
