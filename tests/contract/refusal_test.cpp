#include <gmock/gmock.h>

#include <thread>

#include "contract/graph_contract.h"
#include "small_models.h"

namespace pliant::testing {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::ThrowsMessage;

// Strides 32, 16 and 8, joined as a detector's neck joins them.
Contract neck() {
  GraphBuilder builder("neck");
  builder.set_scope("/backbone");
  const std::string by8 = shrink(builder, shrink(builder, shrink(builder, picture_input(builder), 2), 2), 2);
  const std::string by16 = shrink(builder, by8, 2);
  const std::string by32 = shrink(builder, by16, 2);
  builder.set_scope("/neck");
  const Attributes channels{{"axis", int64_t{1}}};
  const std::string joined = builder.op("Concat", {enlarge(builder, by32, 2), by16}, channels);
  return contract_of(builder, builder.op("Concat", {enlarge(builder, joined, 2), by8}, channels));
}

// A projection that fixes an axis which the input declares as free.
Contract projection(int64_t width) {
  GraphBuilder builder("projection");
  const std::string x = builder.input("embeds", DType::kF32, {"batch", "patches", "width"});
  const std::string weight = builder.weight("key.weight", random_tensor({width, 2}, 1));
  return contract_of(builder, builder.op("MatMul", {x, builder.op("Identity", {weight})}));
}

TEST(Refusal, NamesTheAxisTheNodeTheSizesAndTheCure) {
  const Verdict verdict = neck().check({{"images", {1, 3, 608, 456}}});
  EXPECT_EQ(verdict.refusal,
            "'images' cannot be 1x3x608x456: width 456 does not fit this model\n"
            "  /neck/Concat joins tensors that must be equally large on axis 3, and they are 30 and 29:\n"
            "    30 = 2 * ceil(456 / 32)   from /neck/Resize\n"
            "    29 = ceil(456 / 16)       from /backbone/Conv_3\n"
            "  width must be a multiple of 32, or up to 7 below one\n"
            "  nearest that work: 448, 473\n"
            "  nearest shape that works: 1x3x608x448");
  ASSERT_EQ(verdict.problems.size(), 1U);
  const Problem& problem = verdict.problems[0];
  EXPECT_EQ(std::tie(problem.input, problem.axis, problem.got, problem.node),
            std::tuple("images", 3U, 456, "/neck/Concat"));
  EXPECT_THAT(problem.nearest, ElementsAre(448, 473));
  EXPECT_EQ(verdict.nearest, (Shapes{{"images", {1, 3, 608, 448}}}));
}

TEST(Refusal, ReportsEachAxisAtFault) {
  const Verdict verdict = neck().check({{"images", {1, 3, 600, 456}}});
  ASSERT_EQ(verdict.problems.size(), 2U);
  EXPECT_THAT(verdict.refusal, AllOf(HasSubstr("height 600"), HasSubstr("width 456")));
  EXPECT_EQ(verdict.nearest.at("images"), (Shape{1, 3, 601, 448}));
}

TEST(Refusal, IsThrownInTheSameWords) {
  const Contract contract = neck();
  const Shapes shapes{{"images", {1, 3, 608, 456}}};
  try {
    contract.details().admit(shapes);
    FAIL();
  } catch (const ShapeError& error) {
    EXPECT_EQ(error.kind(), ErrorKind::kRefused);
    EXPECT_EQ(error.what(), contract.check(shapes).refusal);
    EXPECT_EQ(error.nearest(), contract.nearest(shapes));
  }
}

TEST(Refusal, NamesTheWeightThatFixesAnAxis) {
  const Verdict verdict = projection(1024).check({{"embeds", {1, 577, 768}}});
  EXPECT_THAT(verdict.refusal,
              AllOf(HasSubstr("axis 0 of the weight 'key.weight' (1024x2)"), HasSubstr("width must be 1024")));
  EXPECT_THAT(verdict.problems.at(0).nearest, ElementsAre(1024));
  EXPECT_EQ(projection(1024).describe().inputs[0].axes[2].fixed_by, "axis 0 of the weight 'key.weight' (1024x2)");
}

TEST(Refusal, FindsASizeThatIsFarAway) {
  EXPECT_EQ(projection(400'000).nearest({{"embeds", {1, 1, 7}}}).at("embeds"), (Shape{1, 1, 400'000}));
  EXPECT_EQ(projection(7).nearest({{"embeds", {1, 1, 90'000'000}}}).at("embeds"), (Shape{1, 1, 7}));
  EXPECT_THAT(neck().check({{"images", {1, 3, 32, 32'000'008}}}).problems.at(0).nearest,
              ElementsAre(32'000'000, 32'000'025));
}

TEST(Refusal, NamesAConstantFrozenAtExport) {
  GraphBuilder builder("head");
  const std::string x = picture_input(builder);
  const std::string sides = builder.op("Shape", {x}, {{"start", int64_t{1}}});
  const std::string one = builder.weight("traced_batch", Tensor::of<int64_t>({1}, {1}));
  const std::string target = builder.op("Concat", {one, sides}, {{"axis", int64_t{0}}});
  EXPECT_THAT(contract_of(builder, builder.op("Reshape", {x, target})).check({{"images", {4, 3, 8, 8}}}).refusal,
              AllOf(HasSubstr("batch 4"), HasSubstr("the constant 'traced_batch', frozen at export")));
}

TEST(Refusal, MovesSeveralAxesWhereOneCannotHelp) {
  GraphBuilder builder("classifier");
  const std::string flat = builder.op("Flatten", {shrink(builder, picture_input(builder), 2)});
  const Contract contract =
      contract_of(builder, builder.op("MatMul", {flat, builder.constant(random_tensor({147, 2}, 1))}));
  const Verdict verdict = contract.check({{"images", {1, 3, 16, 16}}});
  EXPECT_EQ(verdict.nearest.at("images"), (Shape{1, 3, 14, 14}));
  EXPECT_EQ(verdict.problems.at(0).axis, std::nullopt);
  EXPECT_THAT(verdict.refusal, HasSubstr("= 49"));
}

TEST(Refusal, SuggestsNoShapeThatMovesPixelsIntoTheBatch) {
  GraphBuilder builder("classifier");
  const std::string map = shrink(builder, picture_input(builder), 2);
  const Contract contract = contract_of(builder, builder.op("Reshape", {map, builder.integers({-1, 300})}));
  const Shapes nearest = contract.nearest({{"images", {1, 3, 28, 28}}});
  EXPECT_EQ(nearest.at("images"), (Shape{1, 3, 20, 20}));
  EXPECT_THAT(contract.check(nearest).warnings, IsEmpty());
}

TEST(Refusal, BlamesTheOddInputOut) {
  GraphBuilder builder("cache");
  std::vector<std::string> parts;
  for (const char* name : {"a", "b", "c", "d"}) parts.push_back(builder.input(name, DType::kF32, {"batch", 1}));
  const Contract contract = contract_of(builder, builder.op("Concat", parts, {{"axis", int64_t{1}}}));
  for (const char* odd : {"a", "c"}) {
    const Shapes valid{{"a", {2, 1}}, {"b", {2, 1}}, {"c", {2, 1}}, {"d", {2, 1}}};
    Shapes shapes = valid;
    shapes[odd] = {1, 1};
    const Verdict verdict = contract.check(shapes);
    ASSERT_EQ(verdict.problems.size(), 1U);
    EXPECT_EQ(verdict.problems[0].input, odd);
    EXPECT_EQ(verdict.nearest, valid);
  }
}

TEST(Refusal, CoversDeclaredShapes) {
  const Contract contract = neck();
  const Verdict rank = contract.check({{"images", {3, 64, 64}}});
  EXPECT_THAT(rank.refusal, HasSubstr("must have 4 axes, not 3"));
  EXPECT_EQ(rank.nearest.at("images"), (Shape{1, 3, 64, 64}));

  const Verdict channels = contract.check({{"images", {1, 4, 64, 64}}});
  EXPECT_THAT(channels.refusal, HasSubstr("axis 1 must be 3, not 4"));
  EXPECT_THAT(channels.problems.at(0).nearest, ElementsAre(3));

  const Verdict order = contract.check({{"images", {1, 64, 96, 3}}});
  EXPECT_THAT(order.refusal, HasSubstr("channels"));
  EXPECT_EQ(order.problems.size(), 1U);
  EXPECT_EQ(order.nearest.at("images"), (Shape{1, 3, 64, 96}));

  EXPECT_FALSE(contract.accepts({{"images", {-1, 3, 64, 64}}}));
  EXPECT_FALSE(contract.accepts({{"images", {1, 3, 64, int64_t{1} << 40}}}));
}

TEST(Contract, AWrongNameIsAWrongCall) {
  const Contract contract = neck();
  EXPECT_THAT([&] { contract.check({{"image", {1, 3, 64, 64}}}); }, ThrowsMessage<Error>(HasSubstr("mean 'images'")));
  EXPECT_THAT([&] { contract.check({}); }, ThrowsMessage<Error>(HasSubstr("missing input 'images'")));
}

TEST(Contract, AWhollyFixedInputNeedNotBeGiven) {
  GraphBuilder builder("fixed");
  const Contract contract = contract_of(builder, builder.op("Relu", {builder.input("x", DType::kF32, {2, 5})}));
  EXPECT_THAT(contract.check({}).outputs.at("out"), ElementsAre(2, 5));
}

TEST(Contract, AnEmptyAxisIsJudgedLikeAnyOther) {
  const Contract contract = neck();
  EXPECT_THAT(contract.check({{"images", {0, 3, 64, 64}}}).outputs.at("out"), ElementsAre(0, 9, 8, 8));
  const Verdict verdict = contract.check({{"images", {1, 3, 0, 64}}});
  EXPECT_THAT(verdict.refusal, HasSubstr("height 0"));
  EXPECT_EQ(verdict.nearest.at("images"), (Shape{1, 3, 25, 64}));
}

TEST(Contract, ShapesUnderOneGuardShareAVariant) {
  GraphBuilder builder("squeeze");
  const Contract contract = contract_of(builder, builder.op("Squeeze", {picture_input(builder)}));
  const auto variant = [&](const Shape& shape) { return contract.details().admit({{"images", shape}}).variant; };
  std::vector<std::shared_ptr<const Trace>> seen(4);
  {
    std::vector<std::jthread> threads;
    for (int i = 0; i < 4; ++i) threads.emplace_back([&, i] { seen[i] = variant({1, 3, 5 + i, 5}); });
  }
  EXPECT_THAT(seen, ::testing::Each(seen[0]));
  EXPECT_NE(variant({2, 3, 5, 5}), seen[0]);
  EXPECT_THAT(contract.check({{"images", {1, 3, 1, 5}}}).outputs.at("out"), ElementsAre(3, 5));
  EXPECT_THAT(contract.check({{"images", {2, 3, 4, 5}}}).warnings, IsEmpty());
}

}  // namespace
}  // namespace pliant::testing
