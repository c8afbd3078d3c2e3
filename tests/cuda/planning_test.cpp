#include <gmock/gmock.h>

#include "backends/cuda/codegen/arguments.h"
#include "backends/cuda/dependencies.h"
#include "backends/cuda/divisor.h"
#include "cuda/compile_all.h"
#include "cuda/plan_cases.h"

namespace pliant::testing {
namespace {

using cuda::KernelLaunch;
using cuda::Planner;
using cuda::Target;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

Plan plan_named(const std::string& name) {
  for (const auto& cases : {map_cases(), product_cases()}) {
    for (const PlanCase& entry : cases) {
      if (entry.name == name) return entry.make();
    }
  }
  throw std::invalid_argument(name);
}

std::vector<cuda::Launch> launches_of(const std::string& name, const std::vector<int64_t>& symbols,
                                      const Target& target = Target::h100(), const std::string& skip = "") {
  const Plan plan = plan_named(name);
  return Planner(plan, target, skip).plan(bind_plan(plan, symbols))[0].launches;
}

std::string source_of(const std::string& name, const std::vector<int64_t>& symbols) {
  return std::get<KernelLaunch>(launches_of(name, symbols).at(0)).source;
}

std::vector<std::string> names_on_t4(const std::string& name, const std::vector<int64_t>& symbols) {
  std::vector<std::string> names;
  for (const cuda::Launch& launch : launches_of(name, symbols, Target::t4(), "few_rows,small")) {
    names.push_back(std::visit([](const auto& any) { return any.name; }, launch));
  }
  return names;
}

class EveryTarget : public ::testing::TestWithParam<Target> {};

TEST_P(EveryTarget, CompilesTheHandMadePlans) {
  if (const std::string problem = nvrtc_problem(); !problem.empty()) GTEST_SKIP() << problem;
  KernelSet kernels(GetParam());
  for (const auto& cases : {map_cases(), product_cases()}) {
    for (const PlanCase& entry : cases) {
      const Plan plan = entry.make();
      // Older GPUs go to the libraries even with plans this small.
      Planner planner(plan, GetParam(), GetParam().is_hopper() ? "" : "small");
      for (const auto& symbols : entry.shapes) kernels.add(planner.plan(bind_plan(plan, symbols)));
    }
  }
  EXPECT_GT(kernels.size(), map_cases().size());
  kernels.compile();
}

INSTANTIATE_TEST_SUITE_P(Planning, EveryTarget, ::testing::Values(Target::t4(), Target::orin(), Target::h100()),
                         [](const auto& target) { return "SM" + std::to_string(target.param.sm); });

TEST(Planning, NewSizesOfOneAlignmentShareAKernel) {
  EXPECT_EQ(source_of("BroadcastAdd", {500, 64}), source_of("BroadcastAdd", {999, 1000}));
  EXPECT_EQ(source_of("Softmax", {5, 131}), source_of("Softmax", {9, 255}));
  EXPECT_NE(source_of("BroadcastAdd", {500, 64}), source_of("BroadcastAdd", {500, 63}));
}

TEST(Planning, SmallStepsShareAKernelWhateverTheirAlignment) {
  EXPECT_EQ(source_of("BroadcastAdd", {5, 64}), source_of("BroadcastAdd", {5, 63}));
}

TEST(Planning, AccessesAreWideOnlyWhereTheSizesAlignThem) {
  EXPECT_THAT(source_of("ConcatAndReverse", {16, 8000}), HasSubstr("kLanes = 8"));
  EXPECT_THAT(source_of("ConcatAndReverse", {16, 8000}), Not(HasSubstr("Gathered")));
  EXPECT_THAT(source_of("ConcatAndReverse", {12, 8004}), Not(HasSubstr("Pack<Half, kLanes>")));
  EXPECT_THAT(source_of("GatherRows", {4000}), HasSubstr("Pack<Half, kLanes>"));
  EXPECT_THAT(source_of("MaxPool", {7}), HasSubstr("Pack<Half, kLanes>"));
}

TEST(Planning, IndicesWidenWhenTheyMust) {
  EXPECT_THAT(source_of("ShuffleBlocks", {100000}), HasSubstr("Index = int;"));
  EXPECT_THAT(source_of("WideIndices", {100, 3}), HasSubstr("Index = int;"));
  EXPECT_THAT(source_of("WideIndices", {100, 1000000}), HasSubstr("Index = Int64;"));
  EXPECT_THAT(source_of("BroadcastAdd", {1 << 20, 1 << 10}), HasSubstr("Index = Int64;"));
}

TEST(Planning, OnlyHalvesAreApproximated) {
  EXPECT_THAT(source_of("Functions16", {}), HasSubstr("quick_gelu"));
  EXPECT_THAT(source_of("Functions32", {}), Not(HasSubstr("quick_")));
}

TEST(Planning, AnEmptyStepLaunchesNothingButAnEmptyRowHasItsTotal) {
  EXPECT_TRUE(launches_of("BroadcastAdd", {0, 8}).empty());
  EXPECT_EQ(launches_of("Softmax", {3, 0}).size(), 1U);
}

TEST(Planning, LibrariesTakeTheEpiloguesThatTheyHave) {
  EXPECT_THAT(names_on_t4("Linear16", {300}), ElementsAre("cuBLASLt"));
  EXPECT_THAT(names_on_t4("Conv16", {10}), ElementsAre("cuDNN"));
  EXPECT_THAT(names_on_t4("RaggedLinear", {45}), ElementsAre("pliant_pad", "cuBLASLt", "pliant_map"));
  EXPECT_THAT(names_on_t4("UnevenPadding", {10}), ElementsAre("pliant_pad", "cuDNN"));
  EXPECT_THAT(names_on_t4("Heads64", {9, 8}), ElementsAre("pliant_direct_product"));
}

TEST(Planning, AStandInHasTheFirstShapesKernel) {
  const Plan plan = plan_named("Linear16");
  const auto source = [](const cuda::StepLaunches& step) { return std::get<KernelLaunch>(step.launches.at(0)).source; };
  for (const auto& [first, next] : {std::pair{1, 100000}, {100000, 3000}, {3000, 1}}) {
    Planner planner(plan, Target::h100());
    const std::string known = source(planner.plan(bind_plan(plan, {first}))[0]);
    const Binding binding = bind_plan(plan, {next});
    EXPECT_NE(source(planner.plan(binding)[0]), known) << first;
    EXPECT_EQ(source(planner.plan_stand_in(0, binding).value()), known) << first;
  }
}

TEST(Planning, AMapsSpareStandsInAtEveryShape) {
  const auto source = [](const cuda::StepLaunches& step) { return std::get<KernelLaunch>(step.launches.at(0)).source; };
  for (const char* name : {"BroadcastAdd", "Softmax"}) {
    const Plan plan = plan_named(name);
    Planner planner(plan, Target::h100());
    const Binding first = bind_plan(plan, {5000, 64});
    const std::string own = source(planner.plan(first)[0]), spare = source(planner.plan_spares(first).at(0));
    for (const std::vector<int64_t>& symbols : {std::vector<int64_t>{5000, 63}, {1, 100002}}) {
      const Binding binding = bind_plan(plan, symbols);
      EXPECT_NE(source(planner.plan(binding)[0]), own) << name;
      EXPECT_EQ(source(planner.plan_stand_in(0, binding).value()), spare) << name;
    }
  }
}

TEST(Planning, APreferredCandidateComesFirstUnlessItIsUnknownOrDeclines) {
  const Plan plan = plan_named("Linear16");
  Planner planner(plan, Target::h100());
  const auto chosen = [&](const std::string& candidate) {
    const std::vector<cuda::StepLaunches> steps = planner.plan(bind_plan(plan, {3000}), {&candidate, 1});
    return std::visit([](const auto& launch) { return launch.name; }, steps[0].launches.at(0));
  };
  EXPECT_THAT(planner.candidates(), ::testing::Contains("cublas"));
  EXPECT_EQ(chosen("cublas"), "cuBLASLt");
  EXPECT_EQ(chosen("cudnn"), chosen(""));
  EXPECT_EQ(chosen("hopper_gemm 7 of 8"), chosen(""));
}

TEST(Dependencies, FollowTheDataAndTheMemoryThatIsUsedAgain) {
  using Steps = std::vector<size_t>;
  const Plan plan = plan_named("Branches");
  const auto dependencies = [&](int64_t size, const std::vector<bool>& uses_workspace) {
    Binding binding = bind_plan(plan, {size});
    cuda::separate_small_temporaries(plan, binding);
    return cuda::find_dependencies(plan, binding, uses_workspace);
  };
  EXPECT_THAT(dependencies(64, std::vector(5, false)), ElementsAre(Steps{}, Steps{0}, Steps{}, Steps{}, Steps{3, 2}));
  EXPECT_THAT(dependencies(64, {false, false, true, true, false}),
              ElementsAre(Steps{}, Steps{0}, Steps{}, Steps{2}, Steps{3}));
  const std::vector<Steps> shared = dependencies(1 << 20, std::vector(5, false));
  EXPECT_TRUE(shared[2] == Steps{1} || shared[3] == Steps{1});
}

TEST(Divisor, DividesEveryNumberThatFitsExactly) {
  for (const int64_t value : {1L, 2L, 3L, 7L, 14L, 641L, 4096L, 65537L, (1L << 30) + 1, kLargestAxis}) {
    const common::Divisor divisor = cuda::divisor_of(value);
    const int64_t last_multiple = kLargestAxis / value * value;
    for (const int64_t number : {0L, value - 1, value, last_multiple - 1, last_multiple, kLargestAxis}) {
      EXPECT_EQ(static_cast<uint64_t>(number) * divisor.multiplier >> divisor.shift, number / value)
          << number << " / " << value;
    }
  }
}

}  // namespace
}  // namespace pliant::testing
