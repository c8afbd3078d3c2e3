#include <gmock/gmock.h>

#include <random>

#include "backends/cuda/attention_problem.h"
#include "cuda/attention_cases.h"
#include "cuda/compile_all.h"
#include "pliant/error.h"

namespace pliant::testing {
namespace {

using cuda::AttentionProblem;
using cuda::KernelLaunch;
using cuda::Target;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

cuda::StepLaunches launches_of(const AttentionCase& entry, const Target& target) {
  const Plan plan = entry.make();
  return cuda::Planner(plan, target).plan(bind_plan(plan, entry.symbols())).at(0);
}

std::vector<std::string> kernels_of(const AttentionCase& entry, const Target& target = Target::h100()) {
  std::vector<std::string> names;
  for (const cuda::Launch& launch : launches_of(entry, target).launches) {
    names.push_back(std::get<KernelLaunch>(launch).name);
  }
  return names;
}

class AttentionOn : public ::testing::TestWithParam<Target> {};

// The kernels assert that their shared memory is no more than the host has worked out.
TEST_P(AttentionOn, EveryCaseCompiles) {
  if (const std::string problem = nvrtc_problem(); !problem.empty()) GTEST_SKIP() << problem;
  KernelSet kernels(GetParam());
  for (const auto& cases : {small_attention_cases(), large_attention_cases()}) {
    for (const AttentionCase& entry : cases) kernels.add({launches_of(entry, GetParam())});
  }
  EXPECT_GE(kernels.size(), small_attention_cases().size());
  kernels.compile();
}

TEST_P(AttentionOn, HalvesTakeTensorCoresWithinTheLimits) {
  std::mt19937 random(1);
  const auto up_to = [&](int64_t most) { return static_cast<int64_t>(random() % most) + 1; };
  KernelSet kernels(GetParam());
  for (int trial = 0; trial < 300; ++trial) {
    AttentionCase entry{
        .batch = up_to(40), .heads = up_to(16), .head_size = trial % 2 == 0 ? up_to(80) : 8 * up_to(10)};
    if (trial % 3 == 0) {
      entry.grid_height = up_to(64);
      entry.grid_width = up_to(64);
    } else {
      entry.queries = up_to(1 << up_to(12));
      entry.keys = up_to(1 << up_to(12));
    }
    kernels.add({launches_of(entry, GetParam())});
    EXPECT_NE(kernels_of(entry, GetParam()).front(), "attention_plain")
        << "heads of " << entry.head_size << ", grid " << entry.grid_height << "x" << entry.grid_width;
  }
}

INSTANTIATE_TEST_SUITE_P(Planning, AttentionOn, ::testing::Values(Target::t4(), Target::orin(), Target::h100()),
                         [](const auto& target) { return "SM" + std::to_string(target.param.sm); });

TEST(AttentionPlanning, TheKernelFollowsFromTypesAlignmentAndGpu) {
  const AttentionCase grid{.heads = 12, .grid_height = 48, .grid_width = 48};
  EXPECT_THAT(kernels_of(grid), ElementsAre("attention_hopper"));
  EXPECT_THAT(kernels_of(grid, Target::orin()), ElementsAre("attention_mma"));
  EXPECT_THAT(kernels_of({.heads = 12, .head_size = 62, .grid_height = 48, .grid_width = 48}),
              ElementsAre("attention_mma"));
  EXPECT_THAT(kernels_of({.heads = 12, .grid_height = 48, .grid_width = 48, .type = DType::kF32}),
              ElementsAre("attention_plain"));
  const AttentionCase bfloats{.heads = 12, .grid_height = 48, .grid_width = 48, .type = DType::kBF16};
  EXPECT_THAT(kernels_of(bfloats), ElementsAre("attention_hopper"));
  EXPECT_THAT(kernels_of(bfloats, Target::orin()), ElementsAre("attention_mma"));
}

TEST(AttentionPlanning, KeysAreSplitOnlyToFillTheGpu) {
  AttentionCase entry{.heads = 8, .queries = 7, .keys = 4096, .head_size = 16};
  EXPECT_THAT(kernels_of(entry), ElementsAre("attention_mma", "attention_merge"));
  EXPECT_GT(launches_of(entry, Target::h100()).workspace_bytes, 0U);
  entry.batch = 1000;
  EXPECT_THAT(kernels_of(entry), ElementsAre("attention_mma"));
  EXPECT_EQ(launches_of(entry, Target::h100()).workspace_bytes, 0U);
}

TEST(AttentionPlanning, NewLengthsShareAKernel) {
  const auto source = [](int64_t queries, int64_t keys) {
    const AttentionCase entry{.heads = 8, .queries = queries, .keys = keys, .varying = true};
    return std::get<KernelLaunch>(launches_of(entry, Target::h100()).launches.at(0)).source;
  };
  EXPECT_EQ(source(17, 17), source(300, 197));
  EXPECT_EQ(source(17, 17), source(5000, 4096));
}

TEST(AttentionPlanning, BatchAxesMergeOnlyWhereEveryOperandAllows) {
  AttentionProblem problem;
  problem.batch = {2, 3, 1, 4};
  problem.q.batch_strides = problem.v.batch_strides = problem.out.batch_strides = {300, 100, 7, 8};
  problem.k.batch_strides = {600, 200, 0, 0};
  EXPECT_THAT(cuda::simplify(problem).batch, ElementsAre(1, 1, 6, 4));
  EXPECT_THAT(cuda::simplify(problem).k.batch_strides, ElementsAre(0, 0, 200, 0));
  problem.k.batch_strides[0] = 0;
  EXPECT_THAT(cuda::simplify(problem).batch, ElementsAre(1, 2, 3, 4));
}

TEST(AttentionPlanning, SaysWhatItCannotDo) {
  EXPECT_THAT([] { kernels_of({.queries = 4, .keys = 4, .type = DType::kF64}); },
              ThrowsMessage<Error>(HasSubstr("not float64")));
  EXPECT_THAT([] { kernels_of({.grid_height = 300, .grid_width = 300}, Target::t4()); },
              ThrowsMessage<Error>(HasSubstr("300x300")));
}

}  // namespace
}  // namespace pliant::testing
