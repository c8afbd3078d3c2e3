#include "backends/cuda/few_rows.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "backends/cuda/codegen/arguments.h"
#include "backends/cuda/kernels/direct_arguments.cuh"
#include "backends/cuda/product_launch.h"
#include "plan/interpret.h"

namespace pliant::cuda {
namespace {

constexpr int64_t kTileRows = 16, kTileColumns = 32, kTileDepth = 32;
// Tiles share nothing, so the work is limited by what a multiprocessor can read in about a microsecond.
constexpr int64_t kMostStepsEach = 32;

int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }

class FewRowsKernel final : public StepKernel {
 public:
  FewRowsKernel(const StepContext& context, const MatMul& product)
      : context_(context),
        product_(product),
        epilogue_(context),
        b_type_(context.plan.buffer(product.b.buffer).type),
        constant_(context.plan.buffer(product.b.buffer).role == BufferRole::kConstant),
        repacks_(constant_ && b_type_ == DType::kF16 && product.b.shape.size() == 2 && is_fixed(product.b)) {}

  std::optional<StepLaunches> plan(const Binding& binding) override {
    ProductOperands operands{{product_, binding}, binding.value(product_.a.offset), binding.value(product_.b.offset)};
    ProductSizes& sizes = operands.sizes;
    const int64_t tiles = sizes.matrices * divide_up(sizes.rows, kTileRows) * divide_up(sizes.columns, kTileColumns);
    const int64_t steps = divide_up(sizes.depth, kTileDepth);
    if (repacks_) {
      operands.b_offset = 0;
      sizes.b_depth_stride = 1;
      sizes.b_column_stride = sizes.depth;
    }
    const bool a_packs = operands.a_packs_along_depth(), b_packs = operands.b_packs_along_depth();
    const int64_t multiprocessors = context_.target.multiprocessors;
    const bool reads_b_once = sizes.rows <= kTileRows && b_packs;
    if (!operands.fits() || (!reads_b_once && tiles * steps > kMostStepsEach * multiprocessors)) return std::nullopt;

    if (std::max(std::abs(sizes.a_depth_stride), std::abs(sizes.b_depth_stride)) > kLargestAxis / 8)
      return std::nullopt;

    int64_t split = 1;
    while (split < std::min<int64_t>(steps, 16) && tiles * split < 16 * multiprocessors) split *= 2;
    const auto left = static_cast<uint64_t>(divide_up(steps, split));
    const uint64_t loads =
        a_packs && b_packs && b_type_ == DType::kF16 ? std::min<uint64_t>(std::bit_ceil(left), split == 16 ? 4 : 2) : 1;

    const Pointer b = repacks_ ? packed_weights() : context_.pointer_to(product_.b, binding);
    const auto reading = [](bool packs) { return packs ? "kAlongDepth" : "kOneByOne"; };
    return launch_with_epilogue({.name = "pliant_few_rows",
                                 .header = "few_rows.cuh",
                                 .function = fmt::format("few_rows_product<{}, {}, {}, {}, {}, {}>", format_of(b_type_),
                                                         reading(a_packs), reading(b_packs), split, loads, constant_),
                                 .arguments_type = "ProductArguments",
                                 .blocks = split > 1 ? tiles : divide_up(tiles, generated::kDirectThreads / 32),
                                 .threads = split > 1 ? static_cast<int>(32 * split) : generated::kDirectThreads,
                                 .weights = b},
                                operands.arguments(context_.pointer_to(product_.a, binding), b),
                                epilogue_.bind(binding));
  }

 private:
  static bool is_fixed(const View& view) {
    return view.offset.is_constant() && std::ranges::all_of(view.shape, &Dim::is_constant) &&
           std::ranges::all_of(view.strides, &Dim::is_constant);
  }

  // As [N, K].
  Pointer packed_weights() const {
    View view = product_.b;
    std::ranges::reverse(view.shape);
    std::ranges::reverse(view.strides);
    return context_.constants.packed(key_of(view) + " dense float16", [&plan = context_.plan, view] {
      return gather_constant(plan, view, DType::kF16);
    });
  }

  StepContext context_;
  const MatMul& product_;
  EpilogueGenerator epilogue_;
  DType b_type_;
  bool constant_;
  bool repacks_;
};

}  // namespace

std::unique_ptr<StepKernel> choose_few_rows(const StepContext& context) {
  const auto* product = std::get_if<MatMul>(&context.step.primitive);
  if (product == nullptr || context.plan.buffer(product->a.buffer).type != DType::kF16) return nullptr;
  const DType b = context.plan.buffer(product->b.buffer).type;
  if (b != DType::kF16 && (b != DType::kF32 || context.target.sm < 80)) return nullptr;
  return std::make_unique<FewRowsKernel>(context, *product);
}

}  // namespace pliant::cuda
