#include <gmock/gmock.h>

#include <cmath>

#include "pliant/engine.h"
#include "small_models.h"

// Shapes that depend on what inputs hold.
namespace pliant::testing {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

// x[:end], scaled by a small input that sets no shape.
Model crop() {
  GraphBuilder builder("crop");
  const std::string x = builder.input("x", DType::kF32, {"length"});
  const std::string end = builder.input("end", DType::kI64, {1});
  const std::string gain = builder.input("gain", DType::kF32, {1});
  builder.output("out", builder.op("Mul", {builder.op("Slice", {x, builder.integers({0}), end}), gain}));
  return model_of(std::move(builder));
}

TEST(ValueInputs, AreThoseThatReachAShapeRule) {
  const Contract contract(crop());
  const Description description = contract.describe();
  EXPECT_TRUE(description.inputs[1].sets_shape);
  EXPECT_FALSE(description.inputs[2].sets_shape);
  EXPECT_THAT(contract.check({{"x", {10}}}, {{"end", {-3}}}).outputs.at("out"), ElementsAre(7));
  EXPECT_THAT([&] { contract.check({{"x", {10}}}); }, ThrowsMessage<Error>(HasSubstr("values of 'end'")));
  EXPECT_THAT([&] { contract.check({{"x", {10}}}, {{"end", {1, 2}}}); }, ThrowsMessage<Error>(HasSubstr("not 2")));
  EXPECT_THAT([&] { contract.check({{"x", {10}}}, {{"end", {1.5}}}); }, ThrowsMessage<Error>(HasSubstr("1.5")));
}

TEST(ValueInputs, SetTheShapeOfEachRun) {
  const Engine engine(crop(), {.device = "reference"});
  const auto run = [&](int64_t end) {
    const Tensors outputs = engine.run({{"x", Tensor::of<float>({4}, {1, 2, 3, 4})},
                                        {"end", Tensor::of<int64_t>({1}, {end})},
                                        {"gain", Tensor::of<float>({1}, {2})}});
    const auto values = outputs.at("out").values<float>();
    return std::vector(values.begin(), values.end());
  };
  EXPECT_THAT(run(2), ElementsAre(2, 4));
  EXPECT_THAT(run(-1), ElementsAre(2, 4, 6));
  EXPECT_THAT(run(0), ElementsAre());
  EXPECT_THAT(run(99), ElementsAre(2, 4, 6, 8));
}

std::shared_ptr<const Graph> body(const std::string& name, const std::string& op,
                                  const std::vector<std::string>& inputs, const Attributes& attributes = {}) {
  GraphBuilder builder(name);
  builder.set_scope("/" + name);
  builder.output(name, builder.op(op, inputs, attributes));
  return std::make_shared<const Graph>(std::move(builder).finish(true));
}

// x alone, or x with y joined to it.
Contract choice(const std::function<std::string(GraphBuilder&)>& condition) {
  GraphBuilder builder("choice");
  builder.input("x", DType::kF32, {"rows", "columns"});
  builder.input("y", DType::kF32, {2, "length"});
  const Attributes branches{{"then_branch", body("joined", "Concat", {"x", "y"}, {{"axis", int64_t{0}}})},
                            {"else_branch", body("alone", "Relu", {"x"})}};
  return contract_of(builder, builder.op("If", {condition(builder)}, branches));
}

TEST(Branches, AFlagChoosesWhichConditionsCount) {
  const Contract contract = choice([](GraphBuilder& b) { return b.input("join", DType::kBool, {1}); });
  const Shapes unequal{{"x", {3, 4}}, {"y", {2, 5}}};
  EXPECT_TRUE(contract.accepts(unequal, {{"join", {0}}}));
  EXPECT_THAT(contract.check(unequal, {{"join", {1}}}).refusal, HasSubstr("/joined/Concat"));
  EXPECT_THAT(contract.check({{"x", {3, 4}}, {"y", {2, 4}}}, {{"join", {1}}}).outputs.at("out"), ElementsAre(5, 4));
  EXPECT_THAT(contract.describe().caveats, Contains(HasSubstr("join[0]")));
}

TEST(Branches, DataLeavesTheConditionsToTheRun) {
  const Contract contract = choice([](GraphBuilder& b) {
    return b.op("Greater", {b.op("ReduceMax", {"x"}, {{"keepdims", int64_t{0}}}), b.scalar(0)});
  });
  const Verdict verdict = contract.check({{"x", {3, 4}}, {"y", {2, 5}}});
  EXPECT_THAT(verdict.outputs.at("out"), ElementsAre(std::nullopt, 4));
  EXPECT_THAT(verdict.runtime_checks, Contains(AllOf(HasSubstr("/joined/Concat"), HasSubstr("fails if"))));
}

TEST(RunTimeSizes, AreBoundedAndLeftOpenInAPlan) {
  GraphBuilder builder("mask");
  const std::string places = builder.op("NonZero", {builder.input("mask", DType::kBool, {"rows", 5})});
  builder.output("out", builder.op("Gather", {places, builder.integer(2)}, {{"axis", int64_t{1}}}), DType::kI64);
  builder.output("places", places, DType::kI64);
  const Model model = model_of(std::move(builder));

  const Verdict verdict = Contract(model).check({{"mask", {3, 5}}});
  EXPECT_THAT(verdict.outputs.at("places"), ElementsAre(2, std::nullopt));
  EXPECT_THAT(verdict.runtime_checks, ElementsAre(HasSubstr("0 to 15"), HasSubstr("n1 >= 3")));
  const RunPlan plan = Engine(model, {.device = "reference"}).prepare({{"mask", {3, 5}}});
  EXPECT_THAT(plan.outputs.at("places"), ElementsAre(2, -1));
  EXPECT_THAT(plan.outputs.at("out"), ElementsAre(2));
}

TEST(RunTimeSizes, TopKTakesACountFromData) {
  GraphBuilder builder("top");
  const std::string scores = builder.input("scores", DType::kF32, {"count"});
  const std::string k = builder.op("Cast", {builder.op("ReduceSum", {scores})}, {{"to", int64_t{7}}});
  const Verdict verdict =
      contract_of(builder, builder.op_with_outputs("TopK", 2, {scores, k})[0]).check({{"scores", {9}}});
  EXPECT_THAT(verdict.outputs.at("out"), ElementsAre(std::nullopt));
  EXPECT_THAT(verdict.runtime_checks, ElementsAre(HasSubstr("0 to 9")));
}

TEST(TopK, ListsTiesInOrderAndNanFirst) {
  GraphBuilder builder("top");
  const auto top = builder.op_with_outputs(
      "TopK", 2, {builder.input("x", DType::kF32, {"n", 1}), builder.integers({4})}, {{"axis", int64_t{0}}});
  builder.output("indices", top[1], DType::kI64);
  const Tensors outputs = Engine(model_of(std::move(builder)), {.device = "reference"})
                              .run({{"x", Tensor::of<float>({6, 1}, {1, 5, 3, std::nanf(""), 5, -2})}});
  const auto indices = outputs.at("indices").values<int64_t>();
  EXPECT_THAT(std::vector(indices.begin(), indices.end()), ElementsAre(3, 1, 4, 2));
}

}  // namespace
}  // namespace pliant::testing
