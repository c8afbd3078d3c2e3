#pragma once

#include <functional>

#include "ops/families/product.h"
#include "ops/families/window.h"

namespace pliant {

/// The sizes of a convolution of `x` [N, C, spatial...] with `weights` [O, C / groups, kernel...]. Making one states
/// its conditions.
struct Convolution {
  /// What a tap of the kernel reads in one channel, for one place of the result.
  using Pixel = std::function<Expr(Dim picture, Dim channel, const Dims& place, const Dims& tap)>;

  Convolution(OpContext& op, const Value& x, const Value& weights);

  Dims kernel() const { return {window.kernel.begin(), window.kernel.end()}; }
  Dims places() const { return slice_of(shape, 2, shape.size()); }
  /// The result as a matrix product, whose rows are the windows written out.
  Value multiply_windows(Tracer& tracer, const Value& weights, const Pixel& pixel, const Multiplier& multiply) const;

  Window window;
  int64_t groups;
  int64_t inputs_each;
  int64_t outputs_each;
  Dims shape;  // of the result
};

}  // namespace pliant
