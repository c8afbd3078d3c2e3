#include <fmt/core.h>

#include <algorithm>

#include "backends/cuda/codegen/epilogue.h"
#include "backends/cuda/divisor.h"
#include "backends/cuda/hopper_kernels.h"
#include "backends/cuda/hopper_step.h"
#include "backends/cuda/hopper_weights.h"
#include "backends/cuda/narrow_types.h"
#include "base/rounding.h"

namespace pliant::cuda {
namespace {

using hopper::kStemTileHeight;
using hopper::kStemTileWidth;

// A thread holds four registers for each product, and four for each 128 pixels of the patch.
constexpr int64_t kMostProducts = 16, kMostPatchPixels = 1024;

class HopperStem final : public StepKernel {
 public:
  explicit HopperStem(const StepContext& context) : context_(context), epilogue_(context) {}

  std::optional<StepLaunches> plan(const Binding& binding) override {
    const HopperStep step(context_, binding);
    const GemmProblem& problem = step.problem;
    const WindowAxis &x = problem.x, &y = problem.y;
    const int64_t products = y.filter * divide_up(x.filter, 4);
    const int64_t patch = ((kStemTileHeight - 1) * y.stride + y.filter) * ((kStemTileWidth - 1) * x.stride + x.filter);
    const int64_t tiles_x = divide_up(x.output, kStemTileWidth), tiles_y = divide_up(y.output, kStemTileHeight);
    const int64_t tiles = problem.images * tiles_x * tiles_y;
    const int64_t columns = problem.columns <= 32 ? 32 : 64, column_tiles = divide_up(problem.columns, columns);
    const std::optional<hopper::InputView> view = step.input_view();
    if (!view || problem.group_columns > 0 || problem.channels < 1 || problem.channels > 4 || x.dilation > 1 ||
        y.dilation > 1 || products > kMostProducts || patch > kMostPatchPixels || problem.rows() > kLargestAxis / 2 ||
        column_tiles > context_.target.multiprocessors) {
      return std::nullopt;
    }

    // Blocks hide one another's waits, so there should be as many as the registers allow.
    const int64_t registers = 24 + columns / 2 + 4 * products + 4 * divide_up(patch, 128);
    const int64_t blocks_per_sm = std::clamp<int64_t>(512 / registers, 3, 8);
    const int64_t blocks = std::min(tiles, blocks_per_sm * context_.target.multiprocessors / column_tiles);

    const auto narrow = [](int64_t value) { return static_cast<int>(value); };
    const hopper::StemArguments args{*view,
                                     nullptr,
                                     narrow(packed_columns(problem.columns) * 128),
                                     narrow(problem.columns),
                                     narrow(x.output),
                                     narrow(y.output),
                                     narrow(x.pad_before),
                                     narrow(y.pad_before),
                                     divisor_of(tiles_x),
                                     divisor_of(tiles_y),
                                     narrow(tiles)};
    const Pointer weights = packed_weights(context_, WeightLayout::kStem);
    BoundEpilogue epilogue = epilogue_.bind(binding);
    return StepLaunches{{KernelLaunch{
        .name = "pliant_stem",
        .source = fmt::format(
            "{}{}#include \"conv_stem.cuh\"\n\nextern \"C\" __global__ void __launch_bounds__(128, {})\n"
            "pliant_stem(const __grid_constant__ hopper::StemArguments args, const __grid_constant__ "
            "Epilogue epilogue) {{\n"
            "  hopper::stem<hopper::StemTile<{}, {}, {}, {}, {}>, {}, {}>(args, epilogue);\n}}\n",
            prelude_for(step.narrow_type), epilogue.source, blocks_per_sm, y.filter, x.filter, y.stride, x.stride,
            columns, problem.channels, step.input_type == DType::kF32 ? "float" : "unsigned short"),
        .grid = {static_cast<unsigned>(blocks), static_cast<unsigned>(column_tiles), 1},
        .threads = 128,
        // The weights, the patch and a barrier.
        .shared_bytes = static_cast<size_t>(divide_up(products, 4) * columns * 128 + 8 * patch + 8),
        .parameters = {Parameter::late([args, weights, input = step.input](const Addresses& at) {
                         hopper::StemArguments placed = args;
                         placed.input.data = at(input);
                         placed.weights = at(weights);
                         return placed;
                       }),
                       std::move(epilogue.parameter)},
        .weights = weights}}};
  }

 private:
  StepContext context_;
  EpilogueGenerator epilogue_;
};

}  // namespace

std::unique_ptr<StepKernel> choose_hopper_stem(const StepContext& context) {
  const bool suits = context.target.is_hopper() && std::holds_alternative<Conv>(context.step.primitive) &&
                     has_half_constant_weights(context);
  return suits ? std::make_unique<HopperStem>(context) : nullptr;
}

}  // namespace pliant::cuda
