#pragma once

#include <optional>

#include "backends/cuda/codegen/map.h"
#include "backends/cuda/kernels/direct_arguments.cuh"

// What lies around a library's call: operands in one type before it, and the step's stores after it.
namespace pliant::cuda {

/// The type in which a library should take a step's two operands: fp16, bf16, fp32, or none.
std::optional<DType> operand_type(const Plan& plan, const Step& step);
/// Whether all that a step stores is of that type.
bool stores_only(const Plan& plan, const Step& step, DType type);

/// Stores that a library can make itself: one dense tensor of activation(result + residual + bias).
struct PlainStores {
  enum Activation : uint8_t { kNone, kRelu, kGelu };

  BufferId output = -1;
  /// A dense tensor of the output's type.
  BufferId residual = -1;
  /// A constant with one element for each column.
  BufferId bias = -1;
  Activation activation = kNone;

  bool is_bare() const { return residual < 0 && bias < 0 && activation == kNone; }
};

std::optional<PlainStores> match_plain_stores(const Plan& plan, const Step& step);

/// Builds the launches of a step at one shape.
class LibraryStep {
 public:
  LibraryStep(const StepContext& context, const Binding& binding) : context_(context), binding_(binding) {}

  Pointer scratch(size_t bytes);
  /// A constant in `type`.
  Pointer constant(BufferId buffer, DType type);
  /// A view's first element, in a copy of its buffer if that is not of `type`.
  Pointer operand(const View& view, DType type);
  /// A copy of a buffer, with the sizes that `padding` gives.
  Pointer padded(BufferId buffer, DType type, generated::PadArguments padding);
  /// Where a library may leave a plain result of `type` for the stores to read.
  Pointer result(DType type);

  void add(Launch launch) { launches_.launches.push_back(std::move(launch)); }
  StepLaunches finish() { return std::move(launches_); }

 private:
  Pointer copy(BufferId buffer, DType type, const generated::PadArguments& args, bool pads);

  const StepContext& context_;
  const Binding& binding_;
  StepLaunches launches_;
};

}  // namespace pliant::cuda
