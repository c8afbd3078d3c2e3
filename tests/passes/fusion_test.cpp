#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>

#include "passes/editing.h"
#include "support/suite.h"
#include "support/tensors.h"
#include "support/unoptimised.h"

namespace pliant::testing {
namespace {

/// A letter for each step: Map, Rows (a Map with reductions), Product, Conv, Attention.
std::string outline(const Plan& plan) {
  std::string letters;
  for (const Step& step : plan.steps) letters += has_reduction(step) ? 'R' : "MPCA"[step.primitive.index()];
  return letters;
}

std::string outline(const std::string& name) { return outline(plan_of(suite_case(name).model())); }

bool uses(const Plan& plan, Op op) {
  return std::any_of(plan.steps.begin(), plan.steps.end(), [&](const Step& step) {
    return contains(step.stores[0].value, [&](const Expr& expr) { return expr->op == op; });
  });
}

TEST(Fusion, ConvolutionsTakeTheirBiasActivationAndResidual) {
  EXPECT_EQ(outline("residual_network"), "MCMCCCRP");
  EXPECT_EQ(outline("feature_pyramid"), "MCCCCCMCC");
}

TEST(Fusion, ATransformerBlockHasNoCopies) { EXPECT_EQ(outline("transformer_block"), "MPRPAPRPP"); }

TEST(Fusion, WindowsAndRelativePositionsAreAddressing) {
  const Plan plan = plan_of(suite_case("windows_with_odd_heads").model());
  EXPECT_EQ(outline(plan), "PRPAPRPAP");
  const auto& grid = std::get<Attention>(plan.steps[7].primitive);
  ASSERT_TRUE(grid.positions.has_value());
  EXPECT_EQ(grid.positions->height, 7);
  EXPECT_EQ(grid.positions->width, 6);
  EXPECT_FALSE(grid.bias.has_value());
}

TEST(Fusion, RollsAreAddressingAndWindowMasksAreFolded) { EXPECT_EQ(outline("shifted_windows"), "PRPAPM"); }

TEST(Fusion, ANormSpelledOutIsOneStep) { EXPECT_EQ(outline("spelled_out_norm"), "MCRC"); }

TEST(Fusion, KeysAndValuesOfOneTensorAreOneProduct) {
  const std::string steps = outline("masked_cross_attention");
  EXPECT_EQ(std::count(steps.begin(), steps.end(), 'P'), 3) << steps;
}

TEST(Fusion, RepeatedRowsAreMultipliedOnce) {
  const Plan plan = plan_of(suite_case("repeated_rows").model());
  const auto attention = std::find_if(plan.steps.begin(), plan.steps.end(), [](const Step& step) {
    return std::holds_alternative<Attention>(step.primitive);
  });
  ASSERT_NE(attention, plan.steps.end());
  EXPECT_EQ(std::get<Attention>(attention->primitive).k.strides[0], 0);
}

TEST(Fusion, OnlyTheRowThatIsKeptIsMultiplied) {
  const Plan plan = plan_of(suite_case("upscaling").model());
  EXPECT_EQ(plan.steps.back().shape[1], 1);
  EXPECT_TRUE(std::holds_alternative<MatMul>(plan.steps.back().primitive));
}

TEST(Fusion, GeluIsFoundOnlyWhereTheConstantsAreItsOwn) {
  const auto gated = [](float divisor) {
    Network n;
    const std::string x = n.tokens(8);
    const std::string gate = n.op("Add", {n.scalar(1), n.op("Erf", {n.op("Div", {x, n.scalar(divisor)})})});
    const std::string y = n.op("Mul", {n.op("Mul", {n.scalar(0.5F), x}), gate});
    return plan_of(std::move(n).model({y}));
  };
  EXPECT_TRUE(uses(gated(1.41421356F), Op::kGelu));
  EXPECT_FALSE(uses(gated(1.4F), Op::kGelu));
}

TEST(Precision, UnnormalisedAttentionStaysInFp32AndWhatFollowsDoesNot) {
  const Plan plan = plan_of(suite_case("linear_attention").model(), true);
  std::vector<DType> results;
  for (const Step& step : plan.steps) {
    if (step.shape.size() > 2 && std::holds_alternative<MatMul>(step.primitive))
      results.push_back(plan.buffer(step.stores[0].place->buffer).type);
  }
  EXPECT_THAT(results, ::testing::ElementsAre(DType::kF32, DType::kF32));
  EXPECT_EQ(plan.buffer(std::get<MatMul>(plan.steps.back().primitive).a.buffer).type, DType::kF16);
}

TEST(Passes, ThoseForAGpuKeepEveryResult) {
  for (const SuiteCase& test : suite()) {
    const Model model = test.model();
    const Tensors inputs = inputs_for(model, test.runs.back());
    const Tensors outputs = interpret_model(model, inputs, PassOptions{.launches_are_costly = true});
    for (const auto& [name, expected] : run_unoptimised(model, inputs)) {
      EXPECT_LE(relative_error(outputs.at(name), expected), 1e-4) << test.name << " " << name;
    }
  }
}

}  // namespace
}  // namespace pliant::testing
