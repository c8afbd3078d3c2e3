#pragma once

#include <array>

#include "ops/op_context.h"
#include "ops/routines.h"

// What NonMaxSuppression and the plugins like it share.
namespace pliant {

/// The low ends of a box's two axes, then the high ends. Or else its centre, then its size.
using BoxNumbers = std::array<Expr, 4>;

/// The float32 numbers of the box at `indices`, which leave out the last axis of `boxes`.
BoxNumbers box_at(const Value& boxes, const Dims& indices);
BoxNumbers sorted_corners(const BoxNumbers& corners);
BoxNumbers corners_of(const BoxNumbers& centre_and_size);
Expr choose(Dim index, std::span<const Expr> choices);

struct SuppressionRule {
  /// Suppresses above this intersection over union. It is float32.
  Expr threshold;
  /// The most that a row keeps, and the length of its padded result.
  Expr limit;
  Dim most;
  /// Added to the sides of boxes, and of their intersections.
  float area_margin = 0;
  float overlap_margin = 0;
};

/// Greedy suppression of `candidates` [B, C, K], which are numbers of boxes. `corners` and `label` give the box at each
/// position in `boxes`, a shape [B, 1 or C, N]. Boxes with unlike labels leave each other alone.
Selection suppress(Tracer& tracer, const Selection& candidates, const SuppressionRule& rule, const Dims& boxes,
                   const std::function<BoxNumbers(const Dims&)>& corners, const ElementFunction& label = nullptr);

/// If the log is on, has each run log what an image has left at each stage. `scored` is its count of scores, and
/// `most_returned` cuts what all its classes kept.
void report_counts(OpContext& op, Dim scored, const Selection& candidates, const Selection& kept, Dim most_returned);

}  // namespace pliant
