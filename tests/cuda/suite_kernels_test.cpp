#include <gtest/gtest.h>

#include "api/compiled_graph.h"
#include "cuda/compile_all.h"
#include "support/suite.h"

namespace pliant::testing {
namespace {

class SuiteKernels : public ::testing::TestWithParam<cuda::Target> {};

// The reference back end runs a plan as the passes leave it, so its bindings are those that a GPU would get.
TEST_P(SuiteKernels, CompileWithNoGpu) {
  if (const std::string problem = nvrtc_problem(); !problem.empty()) GTEST_SKIP() << problem;
  KernelSet kernels(GetParam());
  for (const SuiteCase& test : suite()) {
    SCOPED_TRACE(test.name);
    const Model model = test.model();
    for (const Precision precision : {Precision::kFp32, Precision::kFp16}) {
      CompiledGraph compiled(model.data(), {.device = "reference", .precision = precision});
      for (const std::vector<Shape>& run : test.runs) {
        Shapes shapes;
        for (size_t i = 0; i < run.size(); ++i) shapes[compiled.graph().inputs[i].name] = run[i];
        const auto prepared = compiled.prepare(shapes);
        kernels.add(cuda::Planner(prepared->executable->plan(), GetParam()).plan(prepared->bound->binding()));
      }
    }
  }
  EXPECT_GT(kernels.size(), suite().size());
  kernels.compile();
}

INSTANTIATE_TEST_SUITE_P(EveryTarget, SuiteKernels,
                         ::testing::Values(cuda::Target::t4(), cuda::Target::orin(), cuda::Target::h100()),
                         [](const auto& target) { return "SM" + std::to_string(target.param.sm); });

}  // namespace
}  // namespace pliant::testing
