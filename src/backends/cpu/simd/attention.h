#pragma once

#include <cstdint>

#include "backends/cpu/simd/lookahead.h"

// Attention with the queries along the lanes of a vector. Everything is transposed, so a softmax never crosses lanes,
// keys and values are read an element at a time, and no head size needs padding.
namespace pliant::cpu {

/// The state of up to a panel's width of queries. Each array has rows of `width` elements, one for each query.
struct QueryPanel {
  /// Whole vectors.
  int64_t width = 0;
  /// [head size], already scaled.
  float* queries = nullptr;
  /// [value size], not yet divided by `totals`.
  float* outputs = nullptr;
  /// One row each: the largest score so far, and the sum of exp(score - largest).
  float* peaks = nullptr;
  float* totals = nullptr;
  /// [grid height] and [grid width]: what a key in that row or column adds to a score. Null if there is no grid.
  float* row_terms = nullptr;
  float* column_terms = nullptr;
};

struct KeyBlock {
  int64_t count = 0;
  int64_t head_size = 0;
  int64_t value_size = 0;
  /// Both dense.
  const float* keys = nullptr;
  const float* values = nullptr;
  /// Each key's place on the grid.
  const int32_t* rows = nullptr;
  const int32_t* columns = nullptr;
  /// Room for [count] rows. If `has_bias`, it holds the bias.
  float* scores = nullptr;
  bool has_bias = false;
};

/// Starts a panel whose queries are in place but not yet scaled.
void start_attention(const QueryPanel& panel, int64_t head_size, int64_t value_size, float scale);
/// `lookahead` takes a turn for each kTileRows keys, and for each kTileRows elements of a value.
void attend(const QueryPanel& panel, const KeyBlock& block, Lookahead& lookahead);
/// Divides the outputs by the totals.
void finish_attention(const QueryPanel& panel, int64_t value_size);

}  // namespace pliant::cpu
