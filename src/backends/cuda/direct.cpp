#include "backends/cuda/direct.h"

#include <fmt/core.h>

#include <algorithm>

#include "backends/cuda/codegen/arguments.h"
#include "backends/cuda/kernels/direct_arguments.cuh"
#include "backends/cuda/product_launch.h"
#include "base/rounding.h"

namespace pliant::cuda {
namespace {

using generated::kDirectThreads;

// The multiplications that one multiprocessor gets through in the time of a launch.
constexpr double kSmallProduct = 1 << 17;
constexpr double kSmallConv = 1 << 13;
// Up to here, memory is the limit however the sums are made.
constexpr int64_t kShallow = 8;
constexpr int64_t kFewRows = 4;

int64_t blocks_for(int64_t threads) { return divide_up(threads, kDirectThreads); }

class DirectKernel final : public StepKernel {
 public:
  DirectKernel(const StepContext& context, bool only_small)
      : context_(context), epilogue_(context), only_small_(only_small) {}

  std::optional<StepLaunches> plan(const Binding& binding) override {
    const auto* product = std::get_if<MatMul>(&context_.step.primitive);
    return product != nullptr ? plan_product(*product, binding) : plan_conv(binding);
  }

 private:
  DType type_of(const View& view) const { return context_.plan.buffer(view.buffer).type; }

  bool is_small(int64_t outputs, int64_t depth, double limit) const {
    return static_cast<double>(outputs) * static_cast<double>(depth) <= limit * context_.target.multiprocessors;
  }

  std::optional<StepLaunches> plan_product(const MatMul& product, const Binding& binding) {
    const ProductOperands operands{
        {product, binding}, binding.value(product.a.offset), binding.value(product.b.offset)};
    const ProductSizes& sizes = operands.sizes;
    const int64_t all_rows = sizes.matrices * sizes.rows;
    const int64_t items = all_rows * divide_up(sizes.columns, 8);
    if (!operands.fits()) return std::nullopt;
    if (only_small_ && sizes.rows > kFewRows && sizes.depth > kShallow &&
        !is_small(all_rows * sizes.columns, sizes.depth, kSmallProduct)) {
      return std::nullopt;
    }

    const char* read_a = operands.a_packs_along_depth() ? "kAlongDepth" : "kOneByOne";
    const char* read_b = operands.b_packs_along_depth() ? "kAlongDepth" : "kOneByOne";
    if (operands.b_packs_along_columns()) read_b = "kAlongColumns";
    int split = 1;
    for (const int larger : {4, 32, 128}) {
      if (sizes.depth >= int64_t{8} * larger && items * split < int64_t{256} * context_.target.multiprocessors)
        split = larger;
    }

    const Pointer b = context_.pointer_to(product.b, binding);
    return launch_with_epilogue({"pliant_direct_product", "direct.cuh",
                                 fmt::format("direct_product<{}, {}, {}, {}, {}>", format_of(type_of(product.a)),
                                             format_of(type_of(product.b)), read_a, read_b, split),
                                 "ProductArguments", blocks_for(items * split), kDirectThreads, b},
                                operands.arguments(context_.pointer_to(product.a, binding), b),
                                epilogue_.bind(binding));
  }

  std::optional<StepLaunches> plan_conv(const Binding& binding) {
    const auto& conv = std::get<Conv>(context_.step.primitive);
    const ConvSizes sizes(context_.step, binding);
    const int64_t items = sizes.pixels() * divide_up(sizes.output_channels, 8);
    // One thread walks the whole depth, one element at a time.
    constexpr int64_t kDeepest = 64;
    if (items > kLargestAxis) return std::nullopt;
    if (only_small_ &&
        (sizes.depth() > kDeepest || !is_small(sizes.pixels() * sizes.output_channels, sizes.depth(), kSmallConv))) {
      return std::nullopt;
    }

    generated::ConvArguments args{nullptr,
                                  nullptr,
                                  static_cast<int>(sizes.pixels()),
                                  sizes.input_channels,
                                  sizes.output_channels,
                                  sizes.input_channels / sizes.groups,
                                  sizes.output_channels / sizes.groups};
    std::ranges::copy(sizes.input, args.input_size);
    std::ranges::copy(sizes.output, args.output_size);
    std::ranges::copy(sizes.kernel, args.kernel);
    std::ranges::copy(sizes.stride, args.stride);
    std::ranges::copy(sizes.dilation, args.dilation);
    std::ranges::copy(sizes.pad_before, args.pad);

    const Pointer input = context_.pointer_to(conv.input, binding);
    const Pointer weights = dense_weights(context_, binding, type_of(conv.weights));
    const auto place = [=](const Addresses& addresses) {
      generated::ConvArguments placed = args;
      placed.input = addresses(input);
      placed.weights = addresses(weights);
      return placed;
    };
    return launch_with_epilogue(
        {"pliant_direct_conv", "direct.cuh",
         fmt::format("direct_conv<{}, {}>", format_of(type_of(conv.input)), format_of(type_of(conv.weights))),
         "ConvArguments", blocks_for(items), kDirectThreads, weights},
        Parameter::late(place), epilogue_.bind(binding));
  }

  StepContext context_;
  EpilogueGenerator epilogue_;
  bool only_small_;
};

std::unique_ptr<StepKernel> choose(const StepContext& context, bool only_small) {
  const Primitive& primitive = context.step.primitive;
  if (!std::holds_alternative<MatMul>(primitive) && !std::holds_alternative<Conv>(primitive)) return nullptr;
  return std::make_unique<DirectKernel>(context, only_small);
}

}  // namespace

std::unique_ptr<StepKernel> choose_direct(const StepContext& context) { return choose(context, false); }
std::unique_ptr<StepKernel> choose_small_direct(const StepContext& context) { return choose(context, true); }

}  // namespace pliant::cuda
