#include "backends/cuda/direct.h"

#include <fmt/core.h>

#include <algorithm>

#include "backends/cuda/codegen/arguments.h"
#include "backends/cuda/codegen/epilogue.h"
#include "backends/cuda/kernels/direct_arguments.cuh"
#include "backends/cuda/problem.h"

namespace pliant::cuda {
namespace {

using generated::kDirectThreads;

// The multiplications that one multiprocessor gets through in the time of a launch.
constexpr double kSmallWork = 1 << 17;
// Up to here, memory is the limit however the sums are made.
constexpr int64_t kShallow = 8;
constexpr int64_t kFewRows = 4;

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

  bool is_small(int64_t rows, int64_t columns, int64_t depth) const {
    const double work = static_cast<double>(rows) * static_cast<double>(columns) * static_cast<double>(depth);
    return depth <= kShallow || work <= kSmallWork * context_.target.multiprocessors;
  }

  std::optional<StepLaunches> plan_product(const MatMul& product, const Binding& binding) {
    const ProductSizes sizes(product, binding);
    const int64_t all_rows = sizes.matrices * sizes.rows;
    const int64_t items = all_rows * ((sizes.columns + 7) / 8);
    if (items > kLargestAxis || sizes.batch.size() > generated::kMostBatchAxes) return std::nullopt;
    if (only_small_ && sizes.rows > kFewRows && !is_small(all_rows, sizes.columns, sizes.depth)) return std::nullopt;

    generated::ProductArguments args{nullptr,
                                     nullptr,
                                     sizes.a_row_stride,
                                     sizes.a_depth_stride,
                                     sizes.b_depth_stride,
                                     sizes.b_column_stride,
                                     static_cast<int>(all_rows),
                                     static_cast<int>(sizes.rows),
                                     static_cast<int>(sizes.columns),
                                     static_cast<int>(sizes.depth)};
    int64_t a_starts = binding.value(product.a.offset), b_starts = binding.value(product.b.offset);
    for (const BatchAxis& axis : sizes.batch) {
      args.batch[args.batch_axes++] = {axis.a_stride, axis.b_stride, static_cast<int>(axis.extent)};
      a_starts |= axis.a_stride;
      b_starts |= axis.b_stride;
    }
    const auto packs = [](int64_t stride, int64_t others) { return stride == 1 && others % 8 == 0; };
    const char* read_a =
        packs(sizes.a_depth_stride, a_starts | sizes.a_row_stride | sizes.depth) ? "kAlongDepth" : "kOneByOne";
    const char* read_b = "kOneByOne";
    if (packs(sizes.b_depth_stride, b_starts | sizes.b_column_stride | sizes.depth)) read_b = "kAlongDepth";
    if (packs(sizes.b_column_stride, b_starts | sizes.b_depth_stride | sizes.columns)) read_b = "kAlongColumns";

    int split = 1;
    for (const int larger : {4, 32, 128}) {
      if (sizes.depth >= 8 * larger && items * split < int64_t{256} * context_.target.multiprocessors) split = larger;
    }

    const Pointer a = context_.pointer_to(product.a, binding), b = context_.pointer_to(product.b, binding);
    return launch("pliant_direct_product", "ProductArguments",
                  fmt::format("direct_product<{}, {}, {}, {}, {}>", format_of(type_of(product.a)),
                              format_of(type_of(product.b)), read_a, read_b, split),
                  items * split, binding, b, Parameter::late([=](const Addresses& addresses) {
                    generated::ProductArguments placed = args;
                    placed.a = addresses(a);
                    placed.b = addresses(b);
                    return placed;
                  }));
  }

  std::optional<StepLaunches> plan_conv(const Binding& binding) {
    const auto& conv = std::get<Conv>(context_.step.primitive);
    const ConvSizes sizes(context_.step, binding);
    const int64_t items = sizes.pixels() * ((sizes.output_channels + 7) / 8);
    // One thread walks the whole depth, one element at a time.
    constexpr int64_t kDeepest = 64;
    if (items > kLargestAxis) return std::nullopt;
    if (only_small_ && (sizes.depth() > kDeepest || !is_small(sizes.pixels(), sizes.output_channels, sizes.depth()))) {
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
    return launch("pliant_direct_conv", "ConvArguments",
                  fmt::format("direct_conv<{}, {}>", format_of(type_of(conv.input)), format_of(type_of(conv.weights))),
                  items, binding, weights, Parameter::late([=](const Addresses& addresses) {
                    generated::ConvArguments placed = args;
                    placed.input = addresses(input);
                    placed.weights = addresses(weights);
                    return placed;
                  }));
  }

  StepLaunches launch(const char* name, const char* arguments_type, const std::string& function, int64_t threads,
                      const Binding& binding, Pointer weights, Parameter arguments) {
    BoundEpilogue epilogue = epilogue_.bind(binding);
    return {{KernelLaunch{
        .name = name,
        .source = fmt::format("{}#include \"direct.cuh\"\n\nusing namespace generated;\n\n"
                              "extern \"C\" __global__ void __launch_bounds__(kDirectThreads)\n"
                              "{}(const __grid_constant__ {} args, const __grid_constant__ Epilogue epilogue) {{\n"
                              "  {}(args, epilogue);\n}}\n",
                              epilogue.source, name, arguments_type, function),
        .grid = {static_cast<unsigned>((threads + kDirectThreads - 1) / kDirectThreads), 1, 1},
        .threads = kDirectThreads,
        .parameters = {std::move(arguments), std::move(epilogue.parameter)},
        .weights = weights.kind == Pointer::kConstant ? weights : Pointer()}}};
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
