#pragma once

#include <vector>

#include "ops/op_context.h"

namespace pliant {

/// How a kernel slides over the spatial axes of [N, C, spatial...]. Convolutions and pools share it.
struct Window {
  /// Reads the strides, dilations and explicit pads.
  Window(const OpContext& op, std::vector<int64_t> kernel_shape);

  size_t rank() const { return kernel.size(); }
  /// The span of the kernel along an axis, gaps included.
  int64_t reach(size_t axis) const { return (kernel[axis] - 1) * dilations[axis] + 1; }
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

}  // namespace pliant
