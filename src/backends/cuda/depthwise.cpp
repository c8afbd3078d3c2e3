#include <fmt/core.h>

#include <algorithm>

#include "backends/cuda/codegen/arguments.h"
#include "backends/cuda/codegen/epilogue.h"
#include "backends/cuda/divisor.h"
#include "backends/cuda/hopper_kernels.h"
#include "backends/cuda/kernels/conv_depthwise_arguments.cuh"
#include "backends/cuda/narrow_types.h"
#include "backends/cuda/problem.h"
#include "base/rounding.h"
#include "plan/interpret.h"

namespace pliant::cuda {
namespace {

// The kernel is unrolled over the filter and over a strip's span.
constexpr int kMostTaps = 81, kMostReach = 32;
// With fewer threads than this on a multiprocessor, shorter strips are quicker.
constexpr int64_t kEnoughThreads = 192;

class Depthwise final : public StepKernel {
 public:
  explicit Depthwise(const StepContext& context) : context_(context), epilogue_(context) {}

  std::optional<StepLaunches> plan(const Binding& binding) override {
    const View& view = std::get<Conv>(context_.step.primitive).input;
    const ConvSizes sizes(context_.step, binding);
    const int channels = sizes.input_channels, runs = channels / 8;
    const int64_t lines = int64_t{sizes.images} * sizes.output[1];
    if (channels != sizes.groups || channels != sizes.output_channels || channels % 8 != 0 ||
        sizes.depth() > kMostTaps || sizes.kernel[2] * sizes.dilation[2] > kMostReach || sizes.stride[2] > 4 ||
        element_count(binding.values(view.shape)) > kLargestAxis || sizes.pixels() * channels > kLargestAxis) {
      return std::nullopt;
    }

    const DType type = context_.plan.buffer(view.buffer).type;
    int strip = sizes.dilation[2] > 1 ? 1 : sizes.stride[2] > 1 || type == DType::kF32 ? 2 : 4;
    while (strip > 1 && sizes.pixels() * runs / strip < kEnoughThreads * context_.target.multiprocessors) strip /= 2;
    const int strips = divide_up(sizes.output[2], strip);
    const depthwise::Arguments args{nullptr,
                                    nullptr,
                                    static_cast<int>(lines * strips * runs),
                                    divisor_of(runs),
                                    divisor_of(strips),
                                    divisor_of(sizes.output[1]),
                                    sizes.input[1],
                                    sizes.input[2],
                                    sizes.output[2],
                                    sizes.pad_before[2],
                                    sizes.pad_before[1]};

    const auto axis = [&](size_t i) {
      return fmt::format("Axis<{}, {}, {}>", sizes.kernel[i], sizes.stride[i], sizes.dilation[i]);
    };
    const Pointer input = context_.pointer_to(view, binding), weights = weights_by_tap(type);
    BoundEpilogue epilogue = epilogue_.bind(binding);
    return StepLaunches{{KernelLaunch{
        .name = "pliant_depthwise",
        .source = fmt::format(
            "{}#include \"conv_depthwise.cuh\"\n\nusing namespace depthwise;\n\n"
            "extern \"C\" __global__ void __launch_bounds__(kThreads, 3)\n"
            "pliant_depthwise(const __grid_constant__ Arguments args, const __grid_constant__ Epilogue epilogue) {{\n"
            "  convolve<generated::{}, {}, {}, {}>(args, epilogue);\n}}\n",
            epilogue.source, format_of(type), axis(1), axis(2), strip),
        .grid = {static_cast<unsigned>((args.items + depthwise::kThreads - 1) / depthwise::kThreads), 1, 1},
        .threads = depthwise::kThreads,
        .parameters = {Parameter::late([=](const Addresses& at) {
                         depthwise::Arguments placed = args;
                         placed.input = at(input);
                         placed.weights = at(weights);
                         return placed;
                       }),
                       std::move(epilogue.parameter)}}}};
  }

 private:
  Pointer weights_by_tap(DType type) const {
    View view = std::get<Conv>(context_.step.primitive).weights;
    std::ranges::rotate(view.shape, view.shape.begin() + 1);
    std::ranges::rotate(view.strides, view.strides.begin() + 1);
    return context_.constants.packed(fmt::format("{} dense {}", key_of(view), name_of(type)),
                                     [&plan = context_.plan, view, type] { return gather_constant(plan, view, type); });
  }

  StepContext context_;
  EpilogueGenerator epilogue_;
};

}  // namespace

std::unique_ptr<StepKernel> choose_depthwise(const StepContext& context) {
  const auto* conv = std::get_if<Conv>(&context.step.primitive);
  if (conv == nullptr || conv->strides.size() != 2 || conv->groups == 1) return nullptr;
  const Buffer& weights = context.plan.buffer(conv->weights.buffer);
  const DType type = context.plan.buffer(conv->input.buffer).type;
  // The weights are stored in the input's type, which must not lose anything.
  const bool fits = type == DType::kF32 ? weights.type != DType::kF64 : is_narrow(type) && weights.type == type;
  if (!fits || weights.role != BufferRole::kConstant || !conv->weights.offset.is_constant()) return nullptr;
  return std::make_unique<Depthwise>(context);
}

}  // namespace pliant::cuda
