#include <gmock/gmock.h>

#include <algorithm>
#include <random>

#include "backends/cuda/hopper_choice.h"
#include "backends/cuda/hopper_kernels.h"
#include "cuda/compile_all.h"
#include "cuda/hopper_cases.h"

namespace pliant::testing {
namespace {

using namespace cuda;  // NOLINT(google-build-using-namespace)

std::vector<std::string> kernels_of(const std::vector<StepLaunches>& steps) {
  std::vector<std::string> names;
  for (const Launch& launch : steps.at(0).launches) {
    names.push_back(std::visit([](const auto& any) { return any.name; }, launch));
  }
  return names;
}

TEST(HopperPlanning, EachKindOfLayerGetsItsKernelAndCompiles) {
  KernelSet kernels(Target::h100());
  for (const LayerCase& layer : special_layers()) {
    const Plan plan = layer.make();
    const auto steps = Planner(plan, Target::h100(), "few_rows").plan(bind_plan(plan, {}));
    EXPECT_EQ(kernels_of(steps), layer.kernels) << layer.name;
    kernels.add(steps);
  }
  if (const std::string problem = nvrtc_problem(); !problem.empty()) GTEST_SKIP() << problem;
  kernels.compile();
}

TEST(HopperPlanning, OlderGpusShareOnlyTheDepthwiseKernel) {
  KernelSet kernels(Target::t4());
  for (const LayerCase& layer : special_layers()) {
    const Plan plan = layer.make();
    const auto steps = Planner(plan, Target::t4()).plan(bind_plan(plan, {}));
    if (layer.kernels.back() == "pliant_depthwise") {
      EXPECT_EQ(kernels_of(steps), layer.kernels) << layer.name;
      kernels.add(steps);
    } else {
      EXPECT_THAT(kernels_of(steps), ::testing::Not(::testing::Contains(layer.kernels.back()))) << layer.name;
    }
  }
  if (const std::string problem = nvrtc_problem(); !problem.empty()) GTEST_SKIP() << problem;
  kernels.compile();
}

// This also shows that the tests on a GPU meet every choice.
TEST(HopperPlanning, EveryChoiceSuitsSomeTestLayerAndCompiles) {
  const Target target = Target::h100();
  KernelSet kernels(target);
  std::vector<Plan> plans;
  for (const LayerCase& layer : tiled_layers()) plans.push_back(layer.make());
  for (const GemmChoice& choice : gemm_choices()) {
    const bool suits = std::ranges::any_of(plans, [&](const Plan& plan) {
      Constants constants(plan);
      const auto launches =
          choose_hopper_gemm_with({plan, plan.steps[0], target, constants}, choice)->plan(bind_plan(plan, {}));
      if (launches) kernels.add({*launches});
      return launches.has_value();
    });
    EXPECT_TRUE(suits) << gemm_tile_type(choice.tile, 64) << " in " << choice.splits << " parts";
  }
  if (const std::string problem = nvrtc_problem(); !problem.empty()) GTEST_SKIP() << problem;
  kernels.compile();
}

GemmProblem product(int64_t rows, int64_t depth, int64_t columns) {
  return {.images = rows, .channels = depth, .columns = columns};
}

TEST(HopperPlanning, FewLongSumsAreSplitAndManyAreNot) {
  EXPECT_GT(choose_gemm_layout(product(8, 8192, 256), 132).value().choice.splits, 2);
  const GemmLayout large = choose_gemm_layout(product(8192, 8192, 8192), 132).value();
  EXPECT_EQ(large.choice.splits, 1);
  EXPECT_EQ(large.blocks, 132);
  EXPECT_GE(large.choice.tile.rows() * large.choice.tile.columns, 128 * 128);
}

TEST(HopperPlanning, AProductLeavesRoomOnlyForANorm) {
  const Target target = Target::h100();
  KernelSet kernels(target);
  for (const bool before_norm : {false, true}) {
    const Plan plan = LayerCase{.images = 600, .channels = 2048, .columns = 384, .before_norm = before_norm}.make();
    Constants constants(plan);
    const StepLaunches step =
        choose_hopper_gemm_with({plan, plan.steps[0], target, constants}, {{.columns = 192, .groups = 2}})
            ->plan(bind_plan(plan, {}))
            .value();
    EXPECT_EQ(std::get<KernelLaunch>(step.launches[0]).shared_bytes < target.shared_bytes * 4 / 5, before_norm);
    kernels.add({step});
  }
  EXPECT_EQ(kernels.size(), 2U);
  if (const std::string problem = nvrtc_problem(); !problem.empty()) GTEST_SKIP() << problem;
  kernels.compile();
}

TEST(HopperPlanning, AnyLayerGetsALayoutThatFitsTheChip) {
  std::mt19937 random(1);
  const auto up_to = [&](int64_t most) { return std::uniform_int_distribution<int64_t>(1, most)(random); };
  const auto axis = [&] {
    WindowAxis a{0, up_to(700), up_to(7), up_to(3), up_to(3), up_to(4) - 1, up_to(4) - 1};
    a.input = std::max<int64_t>(1, (a.output - 1) * a.stride + a.reach() + 1 - a.pad_before - a.pad_after);
    return a;
  };
  for (int trial = 0; trial < 500; ++trial) {
    const GemmProblem problem{up_to(9), axis(), axis(), 8 * up_to(200), up_to(2000)};
    const GemmLayout layout = choose_gemm_layout(problem, static_cast<int>(up_to(144))).value();
    const hopper::GemmArguments& args = layout.arguments;
    EXPECT_LE(layout.shared_bytes, Target::h100().shared_bytes);
    EXPECT_GE(int64_t{args.tiles} * (layout.cluster / layout.choice.splits) * layout.choice.tile.rows() *
                  layout.choice.tile.columns,
              problem.rows() * problem.columns);
    EXPECT_GE(int64_t{args.loads} * args.taps * gemm_chunk(problem.channels), problem.channels * problem.taps());
    EXPECT_LE(std::max(args.input_stages, args.weight_stages), hopper::kGemmMaxStages);
  }
}

}  // namespace
}  // namespace pliant::testing
