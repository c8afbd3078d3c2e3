#pragma once

#include <cstdint>
#include <string>

#include "backends/cpu/simd/finish.h"
#include "backends/cpu/simd/lookahead.h"

namespace pliant::cpu {

/// A product works on this many rows at once.
constexpr int kTileRows = 6;

/// The vectors that this machine's kernels use.
struct VectorTarget {
  std::string name;
  int64_t lanes = 1;
  /// The most columns that `multiply` takes.
  int64_t panel_width = 1;
};
VectorTarget vector_target();

/// The next weights. Unlike a Lookahead, they are asked for inside the innermost loop, which keeps up with any amount.
struct Upcoming {
  const void* data = nullptr;
  int64_t bytes = 0;
};

/// c = a b, or c += a b. Strides are between rows, in elements.
struct PanelProduct {
  int64_t rows = 0;
  int64_t depth = 0;
  /// Whole vectors, up to a panel's width. The rows of `b` are this long, and adjacent.
  int64_t width = 0;
  const float* a = nullptr;
  int64_t a_stride = 0;
  const float* b = nullptr;
  float* c = nullptr;
  int64_t c_stride = 0;
  bool accumulate = false;
  Upcoming upcoming;
  /// Takes a turn for each kTileRows rows. It may be null.
  Lookahead* lookahead = nullptr;
  /// If not null, each few rows go through this as soon as they are summed, and `c` is left undefined. They are
  /// `columns` wide, and start at this row and column of the step.
  const Finish* finish = nullptr;
  int64_t first_row = 0;
  int64_t first_column = 0;
  int64_t columns = 0;

  /// Whether the caller has seen to it that what `finish` touches is cached.
  bool finish_is_fetched = false;
};
void multiply(const PanelProduct& product);

/// Copies rows of `columns` elements, which need not be aligned.
void copy_rows(const float* from, int64_t from_stride, float* to, int64_t to_stride, int64_t rows, int64_t columns);

}  // namespace pliant::cpu
