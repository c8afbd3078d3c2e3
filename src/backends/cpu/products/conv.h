#pragma once

#include <memory>

#include "backends/cpu/map/layout.h"
#include "backends/cpu/prepare.h"
#include "backends/cpu/simd/conv_shape.h"

// The ways to run a convolution. All but oneDNN's have two spatial axes, and read the same packed weights.
namespace pliant::cpu {

struct ConvProblem {
  ConvShape shape;
  BufferId input = -1;
  std::shared_ptr<const PackedMatrix> weights;
  Layout epilogue;
};

/// As a product whose left matrix is gathered from the picture, a block at a time.
std::unique_ptr<Kernel> make_direct_conv(const ConvProblem& problem, const Machine& machine);
/// Winograd's method for 3x3 kernels, or null where that does not apply or would be slower.
std::unique_ptr<Kernel> make_winograd_conv(const ConvProblem& problem, const Machine& machine);
/// One input and one output channel to a group.
std::unique_ptr<Kernel> make_depthwise_conv(const ConvProblem& problem, const Machine& machine);
/// Any convolution.
KernelMaker prepare_onednn_conv(const StepContext& context, const Conv& conv);
std::string onednn_version();

}  // namespace pliant::cpu
