#pragma once

#include <optional>
#include <vector>

#include "ops/value.h"

// Reading a tensor between its elements. Resize, GridSample and DeformConv share it.
namespace pliant {

/// One place that is read along an axis.
struct Tap {
  Expr index;
  /// Absent for a lone tap, whose element is taken as it is.
  std::optional<Expr> weight;
  /// Where this is false, the element counts as 0.
  Expr counts = condition_expr(1);
};

/// The 2 or 4 taps around the real position `at`. They may lie outside the axis.
std::vector<Tap> linear_taps(const Expr& at);
std::vector<Tap> cubic_taps(const Expr& at, double a);
/// Keys' cubic kernel at a `distance` of 0 or more.
Expr cubic_weight(const Expr& distance, double a);

/// Taps outside an axis of `size` read its nearest element.
std::vector<Tap> with_edges_repeated(std::vector<Tap> taps, Dim size);
/// Taps outside an axis of `size` read 0.
std::vector<Tap> with_zeros_outside(std::vector<Tap> taps, Dim size);

/// The weighted sum of `x` over every choice of one of `taps[k]` along each `axes[k]`. `indices` gives the other axes.
Expr interpolate(const Value& x, Dims indices, const std::vector<size_t>& axes,
                 const std::vector<std::vector<Tap>>& taps);

}  // namespace pliant
