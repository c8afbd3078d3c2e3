#pragma once

#include <vector>

#include "ops/op_context.h"

namespace pliant {

/// How a kernel slides over the spatial axes of [N, C, spatial...]. Convolutions and pools share it.
struct Window {
  /// Reads the strides, dilations and explicit pads.
  Window(const OpContext& op, std::vector<int64_t> kernel_shape, size_t spatial_axes);

  size_t rank() const { return kernel.size(); }
  /// The span of the kernel along an axis, gaps included.
  int64_t reach(size_t axis) const { return (kernel[axis] - 1) * dilations[axis] + 1; }
  /// What `tap` reads along an axis, for the result's `place`. It may lie in the padding.
  Dim position(size_t axis, Dim place, Dim tap) const {
    return place * strides[axis] + tap * dilations[axis] - before[axis];
  }
  /// Shares `total` between the two ends of an axis, as `auto_pad` says.
  void share_padding(size_t axis, Dim total, bool extra_at_end);
  /// Settles automatic pads for `x`, and returns the spatial sizes of the output.
  Dims slide_over(OpContext& op, const Value& x);

  std::vector<int64_t> kernel;
  std::vector<int64_t> strides;
  std::vector<int64_t> dilations;
  Dims before;
  Dims after;
  std::string auto_pad;
};

/// For each element of `shape`, combines `term(its indices, tap)` over the taps of `kernel` with the reduction `op`.
Value combine_taps(Tracer& tracer, DType type, const Dims& shape, const Dims& kernel, Op op,
                   const std::function<Expr(const Dims&, const Dims&)>& term);

}  // namespace pliant
