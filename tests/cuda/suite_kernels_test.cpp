#include <gtest/gtest.h>

#include "contract/graph_contract.h"
#include "cuda/compile_all.h"
#include "passes/passes.h"
#include "support/suite.h"

namespace pliant::testing {
namespace {

class SuiteKernels : public ::testing::TestWithParam<cuda::Target> {};

void add_kernels(KernelSet& kernels, const Model& model, const std::vector<Shape>& run, const cuda::Target& target) {
  const Graph& graph = model.data()->graph("");
  Shapes shapes;
  for (size_t i = 0; i < run.size(); ++i) shapes[graph.inputs[i].name] = run[i];
  Admission admission = GraphContract(model.data(), graph).admit(shapes);
  admission.options.hint = admission.symbols;
  admission.options.lower = true;
  for (const DType narrow : {DType::kF32, DType::kF16, DType::kBF16}) {
    if (narrow == DType::kBF16 && !target.is_hopper()) continue;
    Plan plan = trace(graph, model.data()->dims, admission.options).plan;
    optimise(plan, {.precision = {narrow}, .launches_are_costly = true});
    kernels.add(cuda::Planner(plan, target).plan(bind_plan(plan, admission.symbols)));
  }
}

TEST_P(SuiteKernels, CompileWithNoGpu) {
  if (const std::string problem = nvrtc_problem(); !problem.empty()) GTEST_SKIP() << problem;
  KernelSet kernels(GetParam());
  for (const SuiteCase& test : suite()) {
    SCOPED_TRACE(test.name);
    const Model model = test.model();
    for (const std::vector<Shape>& run : test.runs) add_kernels(kernels, model, run, GetParam());
  }
  EXPECT_GT(kernels.size(), suite().size());
  kernels.compile();
}

INSTANTIATE_TEST_SUITE_P(EveryTarget, SuiteKernels,
                         ::testing::Values(cuda::Target::t4(), cuda::Target::orin(), cuda::Target::h100()),
                         [](const auto& target) { return "SM" + std::to_string(target.param.sm); });

}  // namespace
}  // namespace pliant::testing
