#include "pliant/plugin.h"

#include <gmock/gmock.h>

#include <algorithm>

#include "pliant/engine.h"
#include "support/network.h"

namespace pliant::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

Tensor run_node(const std::string& op, const std::vector<float>& x, const std::string& device = "reference") {
  Network network;
  const std::string y = network.op(op, {network.input("x", DType::kF32, {"length"})}, {{"step", 2}});
  const Engine engine(std::move(network).model({y}), {.device = device});
  return engine.run({{"x", Tensor::of<float>({std::ssize(x)}, x)}}).at("y0");
}

std::vector<Subgraph::Value> unchanged(Subgraph& graph) { return graph.inputs(); }

TEST(Plugin, ANameIsTakenOnce) {
  register_operator("test::Once", unchanged);
  EXPECT_THAT([] { register_operator("test::Once", unchanged); }, ThrowsMessage<Error>(HasSubstr("already")));
  EXPECT_THAT([] { register_operator("Relu", unchanged); }, ThrowsMessage<Error>(HasSubstr("built in")));
  EXPECT_THAT([] { register_operator("test::", unchanged); }, ThrowsMessage<Error>(HasSubstr("needs a name")));
  EXPECT_THAT([] { register_operator("Empty", KernelOperator{}); }, ThrowsMessage<Error>(HasSubstr("shape_rule")));
}

class PluginOn : public ::testing::TestWithParam<std::string> {};
INSTANTIATE_TEST_SUITE_P(, PluginOn, ::testing::Values("reference", "cpu"));

TEST_P(PluginOn, AKernelHasSizesAttributesAndErrorsOfItsOwn) {
  const std::string& device = GetParam();
  for (const BackendReport& backend : survey_backends()) {
    if (backend.name == device && !backend.usable) GTEST_SKIP() << backend.problem;
  }
  const auto shape_rule = [](ShapeRule& rule) {
    const Size length = rule.inputs()[0].shape[0], step = rule.attributes().get<int64_t>("step");
    rule.require_equal(length / step * step, length, "needs whole steps");
    return std::vector<TensorType>{{DType::kF32, {smaller_of(length / step, 3)}}};
  };
  const auto run_on_host = [](const KernelCall& call) {
    const std::span<float> x = call.inputs[0].values<float>();
    if (x[0] < 0) throw Error(ErrorKind::kBadInput, "a negative start");
    for (int64_t i = 0; float& y : call.outputs[0].values<float>()) y = x[i++ * call.attributes.get<int64_t>("step")];
  };
  const std::string name = "FirstSteps_" + device;
  register_operator(name, KernelOperator{shape_rule, run_on_host});
  const auto steps = [&](const std::vector<float>& x) {
    const Tensor y = run_node(name, x, device);
    return std::vector(y.values<float>().begin(), y.values<float>().end());
  };
  EXPECT_THAT(steps({1, 2, 3, 4}), ElementsAre(1, 3));
  EXPECT_THAT(steps({1, 2, 3, 4, 5, 6, 7, 8}), ElementsAre(1, 3, 5));
  EXPECT_THAT([&] { steps({1, 2, 3}); }, ThrowsMessage<ShapeError>(HasSubstr("needs whole steps")));
  EXPECT_THAT([&] { steps({-1, 2}); }, ThrowsMessage<Error>(HasSubstr("a negative start")));
}

TEST(Plugin, AFaultInAKernelNamesIt) {
  const auto same_shape = [](ShapeRule& rule) { return rule.inputs(); };
  const auto throws = [](const KernelCall&) { throw std::out_of_range("too far"); };
  register_operator("Throws", KernelOperator{same_shape, throws});
  EXPECT_THAT([] { run_node("Throws", {1}); }, ThrowsMessage<Error>(HasSubstr("'Throws' threw an exception: too far")));
  const auto by_zero = [](ShapeRule& rule) {
    return std::vector<TensorType>{{DType::kF32, {rule.inputs()[0].shape[0] / 0}}};
  };
  register_operator("ByZero", KernelOperator{by_zero, throws});
  EXPECT_THAT([] { run_node("ByZero", {1}); }, ThrowsMessage<Error>(HasSubstr("divides by 0")));
}

TEST(Plugin, AFaultySubgraphIsRefusedInWords) {
  const auto expect_refusal = [](const std::string& name, const std::string& inner, const std::string& words) {
    register_operator(name, [inner](Subgraph& graph) { return std::vector{graph.op(inner, graph.inputs())}; });
    EXPECT_THAT([&] { run_node(name, {1, 0}); }, ThrowsMessage<Error>(HasSubstr(words)));
  };
  expect_refusal("Misspelt", "Rleu", "cannot use the operator 'Rleu'");
  expect_refusal("Endless", "Endless", "cannot use the operator 'Endless'");
  expect_refusal("Sparse", "NonZero", "a size that depends on data");
}

}  // namespace
}  // namespace pliant::testing
