#include "backends/cuda/problem.h"

#include <fmt/core.h>

#include "plan/interpret.h"

namespace pliant::cuda {

ProductSizes::ProductSizes(const MatMul& product, const Binding& binding) {
  const std::vector<int64_t> shape = binding.values(product.a.shape);
  const std::vector<int64_t> a = binding.values(product.a.strides);
  const std::vector<int64_t> b = binding.values(product.b.strides);
  const size_t axes = shape.size() - 2;
  rows = shape[axes];
  depth = shape[axes + 1];
  columns = binding.value(product.b.shape.back());
  a_row_stride = a[axes];
  a_depth_stride = a[axes + 1];
  b_depth_stride = b[axes];
  b_column_stride = b[axes + 1];
  for (size_t axis = axes; axis-- > 0;) {
    if (shape[axis] == 1) continue;
    matrices *= shape[axis];
    BatchAxis* inner = batch.empty() ? nullptr : &batch.back();
    if (inner != nullptr && a[axis] == inner->a_stride * inner->extent && b[axis] == inner->b_stride * inner->extent) {
      inner->extent *= shape[axis];
    } else {
      batch.push_back({shape[axis], a[axis], b[axis]});
    }
  }
}

ConvSizes::ConvSizes(const Step& step, const Binding& binding) {
  const auto& conv = std::get<Conv>(step.primitive);
  const auto size = [&](Dim dim) { return static_cast<int>(binding.value(dim)); };
  images = size(step.shape[0]);
  input_channels = size(conv.input.shape.back());
  output_channels = size(step.shape.back());
  groups = static_cast<int>(conv.groups);
  const size_t axes = conv.strides.size();
  for (size_t axis = 0; axis < axes; ++axis) {
    const size_t to = axis + 3 - axes;
    input[to] = size(conv.input.shape[axis + 1]);
    output[to] = size(step.shape[axis + 1]);
    kernel[to] = size(conv.weights.shape[axis + 1]);
    stride[to] = static_cast<int>(conv.strides[axis]);
    dilation[to] = static_cast<int>(conv.dilations[axis]);
    pad_before[to] = size(conv.pads_before[axis]);
  }
}

Pointer dense_weights(const StepContext& context, const Binding& binding, DType type) {
  const View& weights = std::get<Conv>(context.step.primitive).weights;
  const Plan& plan = context.plan;
  if (plan.buffer(weights.buffer).role != BufferRole::kConstant) return context.pointer_to(weights, binding);
  return context.constants.packed(fmt::format("{} dense {}", key_of(weights), name_of(type)),
                                  [&plan, &weights, type] { return gather_constant(plan, weights, type); });
}

}  // namespace pliant::cuda
