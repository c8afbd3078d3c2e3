#include <fmt/core.h>

#include <algorithm>

#include "backends/cuda/codegen/arguments.h"
#include "backends/cuda/codegen/epilogue.h"
#include "backends/cuda/device/driver.h"
#include "backends/cuda/divisor.h"
#include "backends/cuda/hopper_choice.h"
#include "backends/cuda/hopper_kernels.h"
#include "backends/cuda/hopper_step.h"
#include "backends/cuda/narrow_types.h"
#include "base/log.h"
#include "base/rounding.h"

namespace pliant::cuda {
namespace {

// Below this, a product is a Map in all but name.
constexpr int64_t kLeastDepth = 16;
// Gathered windows repeat their pixels. With more channels than this, a library's padded copy is cheaper.
constexpr int64_t kMostOverlappingChannels = 16;

// The copy engine only moves bits, so one 16-bit type stands for both.
CUtensorMap input_map(const HopperStep& step, const GemmLayout& layout, char* address) {
  const GemmProblem& problem = step.problem;
  const auto chunk = static_cast<cuuint32_t>(gemm_chunk(problem.channels));
  const auto pixels = static_cast<cuuint32_t>(layout.pixels_per_load);
  const CUtensorMapSwizzle swizzle = chunk == 64 ? CU_TENSOR_MAP_SWIZZLE_128B : CU_TENSOR_MAP_SWIZZLE_64B;
  const auto wide = [](int64_t value) { return static_cast<cuuint64_t>(value); };
  const std::array strides = {wide(2 * step.x_stride), wide(2 * step.y_stride), wide(2 * step.image_stride)};
  const std::array<cuuint32_t, 4> steps = {1, static_cast<cuuint32_t>(problem.x.stride),
                                           static_cast<cuuint32_t>(problem.y.stride), 1};
  const cuuint64_t channels = wide(std::max(problem.channels, problem.pixel_channels));
  CUtensorMap map{};
  if (problem.is_windowed()) {
    const std::array sizes = {channels, wide(problem.x.input), wide(problem.y.input), wide(problem.images)};
    check(driver().encode_im2col_tensor_map(&map, CU_TENSOR_MAP_DATA_TYPE_FLOAT16, 4, address, sizes.data(),
                                            strides.data(), layout.lower_corner.data(), layout.upper_corner.data(),
                                            chunk, pixels, steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle,
                                            CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE),
          "describe a convolution's input");
  } else {
    const std::array sizes = {channels, wide(problem.rows())};
    const std::array box = {chunk, pixels};
    check(driver().encode_tiled_tensor_map(&map, CU_TENSOR_MAP_DATA_TYPE_FLOAT16, 2, address, sizes.data(),
                                           strides.data(), box.data(), steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE,
                                           swizzle, CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
                                           CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE),
          "describe a product's input");
  }
  return map;
}

// Adds the launch that copies the step's windows to the workspace, and makes the step a product of that matrix.
bool gather_windows(HopperStep& step, StepLaunches& result) {
  const GemmProblem problem = step.problem;
  const WindowAxis &x = problem.x, &y = problem.y;
  const int64_t depth = problem.taps() * problem.channels, runs_per_row = divide_up(depth, 8);
  const int64_t runs = problem.rows() * runs_per_row;
  const std::optional<hopper::InputView> view = step.input_view();
  const bool overlaps = x.filter > x.stride || y.filter > y.stride;
  if (!view || problem.group_columns > 0 || runs > kLargestAxis / 8 ||
      (overlaps && problem.channels > kMostOverlappingChannels))
    return false;

  const auto narrow = [](int64_t value) { return static_cast<int>(value); };
  const hopper::GatherArguments args{*view,
                                     nullptr,
                                     narrow(runs),
                                     narrow(depth),
                                     divisor_of(runs_per_row),
                                     divisor_of(problem.channels),
                                     divisor_of(x.filter),
                                     divisor_of(x.output),
                                     divisor_of(y.output),
                                     narrow(x.stride),
                                     narrow(y.stride),
                                     narrow(x.pad_before),
                                     narrow(y.pad_before),
                                     narrow(x.dilation),
                                     narrow(y.dilation)};
  result.workspace_bytes = static_cast<size_t>(16 * runs);
  result.launches.emplace_back(KernelLaunch{
      .name = "pliant_gather_windows",
      .source = fmt::format("#include \"conv_gather.cuh\"\n\nextern \"C\" __global__ void\n"
                            "pliant_gather_windows(const __grid_constant__ hopper::GatherArguments args) {{\n"
                            "  hopper::gather_windows<generated::{}, generated::{}>(args);\n}}\n",
                            format_of(step.input_type), format_of(step.narrow_type)),
      .grid = {static_cast<unsigned>((runs + hopper::kGatherThreads - 1) / hopper::kGatherThreads), 1, 1},
      .threads = hopper::kGatherThreads,
      .parameters = {Parameter::late([args, input = step.input](const Addresses& at) {
        hopper::GatherArguments placed = args;
        placed.input.data = at(input);
        placed.output = at(Pointer::workspace());
        return placed;
      })}});

  step.problem.images = problem.rows(), step.problem.channels = depth;
  step.problem.x = step.problem.y = {};
  step.input = Pointer::workspace();
  step.image_stride = step.y_stride = step.x_stride = 8 * runs_per_row;
  return true;
}

class HopperGemm final : public StepKernel {
 public:
  HopperGemm(const StepContext& context, std::optional<GemmChoice> choice)
      : context_(context), epilogue_(context), fixed_choice_(choice) {}

  std::optional<StepLaunches> plan(const Binding& binding) override {
    HopperStep step(context_, binding);
    const GemmProblem& problem = step.problem;
    if (problem.taps() * problem.channels < kLeastDepth) return std::nullopt;
    StepLaunches result;
    std::optional<GemmLayout> layout = step.is_aligned() ? lay_out(problem) : std::nullopt;
    WeightLayout arrangement = WeightLayout::kByTaps;
    if (!layout) {
      if (problem.taps() > 1) arrangement = WeightLayout::kFlat;
      if (fixed_choice_ && step.is_aligned()) return std::nullopt;
      if (!gather_windows(step, result)) return std::nullopt;
      layout = lay_out(problem);
      if (!layout) return std::nullopt;
    }
    result.launches.emplace_back(launch(step, *layout, packed_weights(context_, arrangement), epilogue_.bind(binding)));
    return result;
  }

 private:
  std::optional<GemmLayout> lay_out(const GemmProblem& problem) const {
    const int multiprocessors = context_.target.multiprocessors;
    return fixed_choice_ ? lay_out_gemm(problem, *fixed_choice_, multiprocessors)
                         : choose_gemm_layout(problem, multiprocessors);
  }

  static KernelLaunch launch(const HopperStep& step, const GemmLayout& layout, Pointer weights,
                             BoundEpilogue epilogue) {
    const GemmChoice& choice = layout.choice;
    const std::string tile = gemm_tile_type(choice.tile, gemm_chunk(step.problem.channels), layout.leaves_room);
    log(LogLevel::kDebug, "{} blocks of {} in clusters of {}, {} taps to a load", layout.blocks, tile, layout.cluster,
        layout.arguments.taps);
    const auto arguments = [layout, weights](const Addresses& at) {
      // The next layer's weights are often evicted between runs. More than this would crowd out our own operands.
      constexpr size_t kMostPrefetch = 8 << 20, kPiece = 2048;
      const size_t bytes = std::min(at.next_weights.bytes, kMostPrefetch) / 16 * 16;
      hopper::GemmArguments placed = layout.arguments;
      placed.weights = at(weights);
      placed.prefetch = at.next_weights.data;
      placed.prefetch_bytes = static_cast<int>(bytes);
      placed.prefetch_share = static_cast<int>((bytes / static_cast<size_t>(layout.blocks) / kPiece + 1) * kPiece);
      return placed;
    };
    return {.name = "pliant_gemm",
            .source =
                fmt::format("{}{}#include \"gemm_hopper.cuh\"\n\nusing Tile = {};\n\n"
                            "extern \"C\" __global__ void __launch_bounds__(Tile::kBoundThreads, Tile::kBlocksPerSm)\n"
                            "pliant_gemm(const __grid_constant__ hopper::TensorMap input,\n"
                            "            const __grid_constant__ hopper::GemmArguments args, const "
                            "__grid_constant__ Epilogue epilogue) {{\n"
                            "  hopper::gemm<Tile>(input, args, epilogue);\n}}\n",
                            prelude_for(step.narrow_type), epilogue.source, tile),
            .grid = {static_cast<unsigned>(layout.blocks), 1, 1},
            .threads = static_cast<unsigned>(choice.tile.threads()),
            .shared_bytes = static_cast<size_t>(layout.shared_bytes),
            .cluster = static_cast<unsigned>(layout.cluster),
            .parameters = {Parameter::late(
                               [step, layout](const Addresses& at) { return input_map(step, layout, at(step.input)); }),
                           Parameter::late(arguments), std::move(epilogue.parameter)},
            .weights = weights};
  }

  StepContext context_;
  EpilogueGenerator epilogue_;
  std::optional<GemmChoice> fixed_choice_;
};

std::unique_ptr<StepKernel> choose(const StepContext& context, std::optional<GemmChoice> choice) {
  if (!context.target.is_hopper() || !has_half_constant_weights(context)) return nullptr;
  return std::make_unique<HopperGemm>(context, choice);
}

}  // namespace

std::unique_ptr<StepKernel> choose_hopper_gemm(const StepContext& context) { return choose(context, std::nullopt); }

std::unique_ptr<StepKernel> choose_hopper_gemm_with(const StepContext& context, const GemmChoice& choice) {
  return choose(context, choice);
}

}  // namespace pliant::cuda
