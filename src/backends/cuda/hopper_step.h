#pragma once

#include <optional>

#include "backends/cuda/hopper_layout.h"
#include "backends/cuda/implementation.h"

// A MatMul or a Conv of a plan, as the Hopper kernels see it.
namespace pliant::cuda {

/// Whether the step is a product with one constant matrix, or a 2-D convolution with constant weights,
/// whose operands may be taken as fp16 or bf16.
bool has_half_constant_weights(const StepContext& context);

/// Such a step at one shape.
struct HopperStep {
  HopperStep(const StepContext& context, const Binding& binding);

  GemmProblem problem;
  Pointer input;
  DType input_type = DType::kF16;
  /// The type of the weights, in which the product is made.
  DType narrow_type = DType::kF16;
  int64_t image_stride = 0, y_stride = 0, x_stride = 0, channel_stride = 0;  // in elements

  /// Whether the copy engine can read the input where it lies.
  bool is_aligned() const;
  /// Without its address. Nothing if an image is too large for 32-bit offsets.
  std::optional<hopper::InputView> input_view() const;
};

enum class WeightLayout : uint8_t {
  kByTaps,
  kFlat,  // as one matrix, for gathered windows
  kStem,
};

Pointer packed_weights(const StepContext& context, WeightLayout layout);

}  // namespace pliant::cuda
