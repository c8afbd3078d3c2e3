#include "backends/cpu/products/conv.h"

namespace pliant::cpu {
namespace {

bool is_depthwise(const Conv& conv) {
  return conv.groups > 1 && conv.weights.shape.front() == Dim(conv.groups) && conv.weights.shape.back() == Dim(1);
}

ConvShape shape_of(const Conv& conv, const Step& step, Sizes& sizes) {
  const auto axis = [&](size_t k) {
    return ConvAxis{.input = sizes.value(conv.input.shape[k + 1]),
                    .output = sizes.value(step.shape[k + 1]),
                    .kernel = conv.weights.shape[k + 1].constant(),
                    .stride = conv.strides[k],
                    .dilation = conv.dilations[k],
                    .pad = sizes.value(conv.pads_before[k])};
  };
  return {.pictures = sizes.value(step.shape[0]),
          .y = axis(0),
          .x = axis(1),
          .channels = conv.weights.shape.back().constant() * conv.groups,
          .outputs = conv.weights.shape.front().constant(),
          .groups = conv.groups};
}

}  // namespace

bool packs_weights(const Plan& plan, const Conv& conv) {
  // Vectors run along a group's outputs, and would be mostly empty in narrower groups.
  constexpr int64_t kNarrowestGroup = 8;

  return conv.strides.size() == 2 && can_pack(plan, conv.weights) &&
         (conv.groups == 1 || is_depthwise(conv) || conv.weights.shape[0].constant() >= conv.groups * kNarrowestGroup);
}

KernelMaker prepare(const StepContext& context, const Conv& conv) {
  context.weights.keep(conv.input.buffer);
  if (!packs_weights(context.plan, conv)) return prepare_onednn_conv(context, conv);
  return [&conv, weights = context.weights.pack(conv.weights, is_depthwise(conv) ? 1 : conv.groups),
          program = make_program(context.plan, context.step), &step = context.step,
          &machine = context.machine](Sizes& sizes) {
    const ConvProblem problem{shape_of(conv, step, sizes), conv.input.buffer, weights,
                              lay_out_epilogue(program, step.shape, sizes)};
    if (is_depthwise(conv)) return make_depthwise_conv(problem, machine);
    if (auto winograd = make_winograd_conv(problem, machine)) return winograd;
    return make_direct_conv(problem, machine);
  };
}

}  // namespace pliant::cpu
