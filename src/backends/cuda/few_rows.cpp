#include "backends/cuda/few_rows.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "backends/cuda/codegen/arguments.h"
#include "backends/cuda/kernels/direct_arguments.cuh"
#include "backends/cuda/narrow_types.h"
#include "backends/cuda/product_launch.h"
#include "base/rounding.h"
#include "plan/interpret.h"

namespace pliant::cuda {
namespace {

constexpr int64_t kTileRows = 16, kTileColumns = 32, kTileDepth = 32;
// Tiles share nothing, so the work is limited by what a multiprocessor can read in about a microsecond.
constexpr int64_t kMostStepsEach = 32;

int64_t tiles_of(const ProductSizes& sizes) {
  return sizes.matrices * divide_up(sizes.rows, kTileRows) * divide_up(sizes.columns, kTileColumns);
}

class FewRowsKernel final : public StepKernel {
 public:
  FewRowsKernel(const StepContext& context, const MatMul& product)
      : context_(context),
        product_(product),
        epilogue_(context),
        b_type_(context.plan.buffer(product.b.buffer).type),
        constant_(context.plan.buffer(product.b.buffer).role == BufferRole::kConstant),
        repacks_(constant_ && is_narrow(b_type_) && product.b.shape.size() == 2 && is_fixed(product.b)) {}

  /// From now on, takes any size, with the kernel that suits this shape.
  void fix_variant(const Binding& binding) { fixed_ = variant_for(operands_at(binding)); }

  std::optional<StepLaunches> plan(const Binding& binding) override {
    const ProductOperands operands = operands_at(binding);
    const ProductSizes& sizes = operands.sizes;
    const int64_t tiles = tiles_of(sizes);
    const bool a_packs = operands.a_packs_along_depth(), b_packs = operands.b_packs_along_depth();
    const bool reads_b_once = sizes.rows <= kTileRows && b_packs;
    const bool is_small =
        tiles * divide_up(sizes.depth, kTileDepth) <= kMostStepsEach * context_.target.multiprocessors;
    const int64_t longest_stride = std::max(std::abs(sizes.a_depth_stride), std::abs(sizes.b_depth_stride));
    if (!operands.fits() || longest_stride > kLargestAxis / 8 || !(reads_b_once || is_small || fixed_))
      return std::nullopt;

    const auto [split, loads] = fixed_.value_or(variant_for(operands));
    const Pointer b = repacks_ ? packed_weights() : context_.pointer_to(product_.b, binding);
    const auto reading = [](bool packs) { return packs ? "kAlongDepth" : "kOneByOne"; };
    return launch_with_epilogue({.name = "pliant_few_rows",
                                 .header = "few_rows.cuh",
                                 .function = fmt::format("few_rows_product<{}, {}, {}, {}, {}, {}>", format_of(b_type_),
                                                         reading(a_packs), reading(b_packs), split, loads, constant_),
                                 .arguments_type = "ProductArguments",
                                 .blocks = split > 1 ? tiles : divide_up(tiles, generated::kDirectThreads / 32),
                                 .threads = split > 1 ? static_cast<int>(32 * split) : generated::kDirectThreads,
                                 .weights = b,
                                 .prelude = prelude_for(context_.plan.buffer(product_.a.buffer).type)},
                                operands.arguments(context_.pointer_to(product_.a, binding), b),
                                epilogue_.bind(binding));
  }

 private:
  /// See few_rows_product.
  struct Variant {
    int64_t split = 1;
    uint64_t loads = 1;
  };

  ProductOperands operands_at(const Binding& binding) const {
    ProductOperands operands{{product_, binding}, binding.value(product_.a.offset), binding.value(product_.b.offset)};
    if (repacks_) {
      operands.b_offset = 0;
      operands.sizes.b_depth_stride = 1;
      operands.sizes.b_column_stride = operands.sizes.depth;
    }
    return operands;
  }

  Variant variant_for(const ProductOperands& operands) const {
    constexpr int64_t kMostWarps = 16;
    const int64_t steps = divide_up(operands.sizes.depth, kTileDepth), tiles = tiles_of(operands.sizes);
    Variant variant;
    while (variant.split < std::min(steps, kMostWarps) &&
           tiles * variant.split < kMostWarps * context_.target.multiprocessors) {
      variant.split *= 2;
    }
    if (operands.a_packs_along_depth() && operands.b_packs_along_depth() && is_narrow(b_type_)) {
      const auto left = static_cast<uint64_t>(divide_up(steps, variant.split));
      variant.loads = std::min<uint64_t>(std::bit_ceil(left), variant.split == kMostWarps ? 4 : 2);
    }
    return variant;
  }

  static bool is_fixed(const View& view) {
    return view.offset.is_constant() && std::ranges::all_of(view.shape, &Dim::is_constant) &&
           std::ranges::all_of(view.strides, &Dim::is_constant);
  }

  // As [N, K].
  Pointer packed_weights() const {
    View view = product_.b;
    std::ranges::reverse(view.shape);
    std::ranges::reverse(view.strides);
    return context_.constants.packed(
        fmt::format("{} dense {}", key_of(view), name_of(b_type_)),
        [&plan = context_.plan, view, type = b_type_] { return gather_constant(plan, view, type); });
  }

  StepContext context_;
  const MatMul& product_;
  EpilogueGenerator epilogue_;
  DType b_type_;
  bool constant_;
  bool repacks_;
  std::optional<Variant> fixed_;
};

}  // namespace

std::unique_ptr<StepKernel> choose_few_rows(const StepContext& context) {
  const auto* product = std::get_if<MatMul>(&context.step.primitive);
  if (product == nullptr) return nullptr;
  const DType a = context.plan.buffer(product->a.buffer).type, b = context.plan.buffer(product->b.buffer).type;
  if (!multiplies(context.target.sm, a)) return nullptr;
  if (b != a && (b != DType::kF32 || context.target.sm < 80)) return nullptr;
  return std::make_unique<FewRowsKernel>(context, *product);
}

std::unique_ptr<StepKernel> choose_few_rows_as_for(const StepContext& context, const Binding& earlier) {
  auto kernel = std::make_unique<FewRowsKernel>(context, std::get<MatMul>(context.step.primitive));
  kernel->fix_variant(earlier);
  return kernel;
}

}  // namespace pliant::cuda
