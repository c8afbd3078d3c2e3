#include <gtest/gtest.h>

#include <numeric>

#include "pliant/engine.h"
#include "small_models.h"
#include "support/scratch.h"

namespace pliant::testing {
namespace {

TEST(Gather, ManyConstantPositionsBoundTheAxis) {
  Integers positions(100);
  std::iota(positions.begin(), positions.end(), 0);
  GraphBuilder builder("main");
  const std::string doubled = builder.op("Mul", {builder.integers(positions), builder.integer(2)});
  const Contract contract =
      contract_of(builder, builder.op("Gather", {picture_input(builder), doubled}, {{"axis", 3}}));
  EXPECT_TRUE(contract.accepts({{"images", {1, 3, 4, 199}}}));
  EXPECT_FALSE(contract.accepts({{"images", {1, 3, 4, 198}}}));
}

TEST(OneNumber, IsNotReadFromAnEmptyOrALongerTensor) {
  for (const std::string op : {"Clip", "Pad", "Trilu"}) {
    GraphBuilder builder("main");
    std::vector<std::string> inputs{builder.input("x", DType::kI64, {2, 2})};
    if (op == "Pad") inputs.push_back(builder.integers({1, 0, 0, 1}));
    inputs.push_back(builder.input("number", DType::kI64, {"count"}));
    const Contract contract = contract_of(builder, builder.op(op, inputs));
    for (const int64_t count : {0, 1, 2})
      EXPECT_EQ(contract.accepts({{"x", {2, 2}}, {"number", {count}}}), count == 1) << op << " with " << count;
  }
}

TEST(Bits, OfRealNumbersAreTheModelsFault) {
  for (const std::string op : {"Not", "BitwiseNot", "And", "BitwiseOr", "Xor"}) {
    GraphBuilder builder("main");
    const std::string x = builder.input("x", DType::kF32, {"n"});
    builder.output("y", builder.op(op, std::vector(op.ends_with("Not") ? 1 : 2, x)));
    const Model model = model_of(std::move(builder));
    const auto run = [&] { Engine(model, {.device = "reference"}).run({{"x", random_tensor({3}, 1)}}); };
    EXPECT_THAT(complaint(run), ::testing::HasSubstr("needs bool or integers")) << op;
  }
}

}  // namespace
}  // namespace pliant::testing
