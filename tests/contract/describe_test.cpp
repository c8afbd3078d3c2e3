#include <gmock/gmock.h>

#include <functional>

#include "small_models.h"

namespace pliant::testing {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

using Layers = std::function<std::string(GraphBuilder&, const std::string&)>;

Contract on_pictures(const Layers& layers) {
  GraphBuilder builder("pictures");
  const std::string output = layers(builder, picture_input(builder));
  return contract_of(builder, output);
}

Attributes axis(int64_t value) { return {{"axis", value}}; }

std::string reshape(GraphBuilder& builder, const std::string& x, const Integers& sizes) {
  return builder.op("Reshape", {x, builder.integers(sizes)});
}

TEST(Description, GivesALineForEachAxisAndFormulasForTheOutputs) {
  const Contract contract = on_pictures([](GraphBuilder& b, const std::string& x) {
    const std::string by4 = shrink(b, x, 4);
    return b.op("Concat", {by4, enlarge(b, shrink(b, by4, 4), 4)}, axis(1));
  });
  EXPECT_EQ(to_string(contract.describe()),
            "inputs\n"
            "  images  float32  [batch, 3, height, width]\n"
            "    batch:   any size (a batch axis: rows never mix)\n"
            "    height:  a multiple of 16, or up to 3 below one\n"
            "    width:   a multiple of 16, or up to 3 below one\n"
            "outputs\n"
            "  out  float32  [batch, 6, ceil(height / 4), ceil(width / 4)]\n");
}

TEST(Description, CallsAnAxisByItsPlaceWhereItsNameIsASerialNumber) {
  GraphBuilder builder("exported");
  const std::string x = builder.input("x", DType::kF32, {"s77", "unk__3", "s", "s2d"});
  EXPECT_THAT(to_string(contract_of(builder, builder.op("Relu", {x})).describe()),
              HasSubstr("[x.shape[0], x.shape[1], s, s2d]"));
}

TEST(Description, BoundsTheSizesThatCountPositionsInATable) {
  const auto widths = [](const std::function<std::string(GraphBuilder&, const std::string&)>& positions) {
    const Contract contract = on_pictures([&](GraphBuilder& b, const std::string& x) {
      const std::string width = b.op("Gather", {b.op("Shape", {x}), b.integer(3)});
      const std::string range = b.op("Range", {b.integer(0), width, b.integer(1)});
      return b.op("Gather", {b.constant(random_tensor({100, 2}, 1)), positions(b, range)});
    });
    return contract.describe().inputs[0].axes[3].rule;
  };
  const auto column = [](GraphBuilder& b, const std::string& x) { return b.op("Unsqueeze", {x, b.integers({1})}); };
  EXPECT_EQ(widths(column), "at most 100");
  EXPECT_EQ(widths([](GraphBuilder& b, const std::string& x) { return b.op("Add", {x, b.integer(2)}); }), "at most 98");
  EXPECT_EQ(widths([](GraphBuilder& b, const std::string& x) {
              return b.op("Sub", {b.integer(0), x});
            }),
            "at most 101");
  EXPECT_EQ(widths([&](GraphBuilder& b, const std::string& x) {
              return b.op("Add", {b.op("Sub", {column(b, x), x}), b.integer(49)});
            }),
            "at most 51");
  EXPECT_EQ(widths([](GraphBuilder& b, const std::string& x) { return b.op("Sub", {x, x}); }), "any size");
}

TEST(Description, AsksForEnoughToFillATransposedConvolutionsOutput) {
  const Description description = on_pictures([](GraphBuilder& b, const std::string& x) {
                                    return b.op("ConvTranspose", {x, b.constant(random_tensor({3, 1, 2, 3}, 1))},
                                                {{"strides", Integers{2, 3}}, {"output_shape", Integers{30, 30}}});
                                  }).describe();
  // The least sizes that ONNX Runtime takes.
  EXPECT_EQ(description.inputs[0].axes[2].rule, "at least 15");
  EXPECT_EQ(description.inputs[0].axes[3].rule, "at least 10");
}

TEST(Description, SaysWhereARuleIsOnlyChecked) {
  const Description description = on_pictures([](GraphBuilder& b, const std::string& x) {
                                    return b.op("Concat", {x, enlarge(b, enlarge(b, x, 0.8F), 1.25F)}, axis(1));
                                  }).describe();
  EXPECT_EQ(description.inputs[0].axes[2].rule, "a multiple of 5");
  EXPECT_EQ(description.inputs[0].axes[2].checked_up_to, 8192);
  EXPECT_EQ(description.inputs[0].axes[0].checked_up_to, std::nullopt);
}

TEST(Description, KeepsACoupledConditionAsARelation) {
  const Description description = on_pictures([](GraphBuilder& b, const std::string& x) {
                                    return reshape(b, x, {0, 3, 196});
                                  }).describe();
  EXPECT_THAT(description.relations, ElementsAre(HasSubstr("height * width = 196")));
  EXPECT_EQ(description.inputs[0].axes[2].rule, "any size");
}

TEST(Description, LosesNoRelationAmongManyInputs) {
  constexpr size_t kLayers = 30;
  GraphBuilder builder("decoder");
  const std::string x = builder.input("x", DType::kF32, {"batch", "tokens"});
  const std::string mask = builder.input("mask", DType::kF32, {"batch", "total"});
  for (size_t i = 0; i < kLayers; ++i) {
    const std::string past = builder.input("past" + std::to_string(i), DType::kF32, {"batch", "length"});
    builder.output("out" + std::to_string(i), builder.op("Add", {builder.op("Concat", {past, x}, axis(1)), mask}));
  }
  const std::vector<std::string> relations = Contract(model_of(std::move(builder))).describe().relations;
  EXPECT_THAT(relations, ::testing::Contains(HasSubstr("length = total")).Times(kLayers));
  EXPECT_THAT(relations, ::testing::Contains(HasSubstr("Concat")).Times(kLayers));
}

TEST(Description, SaysWhereOtherRulesHold) {
  const Description description =
      on_pictures([](GraphBuilder& b, const std::string& x) { return b.op("Squeeze", {x}); }).describe();
  EXPECT_THAT(description.caveats, ::testing::Contains(HasSubstr("where batch != 1")));
}

bool has_batch_axis(const Layers& layers) { return on_pictures(layers).describe().inputs[0].axes[0].is_batch; }

TEST(BatchAxes, SurviveMovesAndMerges) {
  EXPECT_TRUE(has_batch_axis([](GraphBuilder& b, const std::string& x) {
    return b.op("Softmax", {b.op("Transpose", {x}, {{"perm", Integers{2, 0, 1, 3}}})}, axis(0));
  }));
  EXPECT_TRUE(has_batch_axis([](GraphBuilder& b, const std::string& x) {
    const std::string pooled = reshape(b, b.op("GlobalAveragePool", {x}), {-1, 1});
    return reshape(b, b.op("Relu", {pooled}), {-1, 3});
  }));
}

TEST(BatchAxes, SurviveAnyElementwiseOperator) {
  for (const char* op : {"Swish", "ThresholdedRelu", "Shrink", "Log1p"}) {
    EXPECT_TRUE(has_batch_axis([&](GraphBuilder& b, const std::string& x) { return b.op(op, {x}); })) << op;
  }
}

TEST(BatchAxes, AreNotClaimedWhereRowsMix) {
  EXPECT_FALSE(has_batch_axis([](GraphBuilder& b, const std::string& x) { return b.op("Softmax", {x}, axis(0)); }));
  EXPECT_FALSE(has_batch_axis([](GraphBuilder& b, const std::string& x) {
    return b.op("Sub", {x, b.op("ReduceMean", {x}, {{"axes", Integers{0}}})});
  }));
  EXPECT_FALSE(has_batch_axis([](GraphBuilder& b, const std::string& x) {
    return b.op("Slice", {x, b.integers({-1}), b.integers({INT64_MIN}), b.integers({0}), b.integers({-1})});
  }));
  EXPECT_FALSE(has_batch_axis([](GraphBuilder& b, const std::string& x) {
    return reshape(b, b.op("Transpose", {b.op("GlobalAveragePool", {x})}), {-1, 3});
  }));
  EXPECT_FALSE(has_batch_axis([](GraphBuilder& b, const std::string& x) {
    const std::string rows = b.op("Shape", {x}, {{"end", int64_t{1}}});
    return b.op("Div", {x, b.op("Cast", {rows}, {{"to", int64_t{1}}})});
  }));
}

TEST(Warnings, TellOfPixelsThatMoveIntoTheBatch) {
  const Contract contract = on_pictures([](GraphBuilder& b, const std::string& x) {
    return reshape(b, x, {-1, 3, 4, 4});
  });
  EXPECT_THAT(contract.check({{"images", {5, 3, 4, 4}}}).warnings, IsEmpty());
  EXPECT_THAT(contract.check({{"images", {1, 3, 8, 8}}}).warnings,
              ElementsAre(AllOf(HasSubstr("1x3x8x8 into 4x3x4x4"), HasSubstr("mixes pixels with the batch"))));
  EXPECT_THAT(contract.check({{"images", {1, 3, 2, 8}}}).warnings, ElementsAre(HasSubstr("scrambled")));
  EXPECT_EQ(contract.describe().warnings.size(), 1U);
}

TEST(Warnings, LetPixelsBecomeRowsOnPurpose) {
  const Contract contract = on_pictures([](GraphBuilder& b, const std::string& x) {
    return reshape(b, b.op("Transpose", {x}, {{"perm", Integers{0, 2, 3, 1}}}), {-1, 3});
  });
  EXPECT_THAT(contract.check({{"images", {1, 3, 8, 8}}}).warnings, IsEmpty());
}

TEST(Warnings, TellOfATracedCountThatRepeatsTheBatch) {
  const Contract contract = on_pictures([](GraphBuilder& b, const std::string& x) {
    const std::string repeats = b.weight("repeats", Tensor::of<int64_t>({4}, {8, 1, 1, 1}));
    return b.op("Add", {x, b.op("Tile", {b.constant(random_tensor({1, 3, 1, 1}, 1)), repeats})});
  });
  EXPECT_THAT(contract.check({{"images", {8, 3, 4, 4}}}).warnings, IsEmpty());
  EXPECT_THAT(contract.check({{"images", {1, 3, 4, 4}}}).warnings,
              ElementsAre(AllOf(HasSubstr("8 times"), HasSubstr("'repeats'"))));
  EXPECT_THAT(contract.check({{"images", {2, 3, 4, 4}}}).refusal, HasSubstr("frozen at export"));
}

TEST(Warnings, TellOfAMapThatIsStretchedToFit) {
  const Contract contract = on_pictures([](GraphBuilder& b, const std::string& x) {
    return b.op("Add", {x, shrink(b, x, 2)});
  });
  EXPECT_THAT(contract.check({{"images", {1, 3, 1, 1}}}).warnings, IsEmpty());
  EXPECT_THAT(contract.check({{"images", {1, 3, 2, 1}}}).warnings, ElementsAre(HasSubstr("stretched")));
}

}  // namespace
}  // namespace pliant::testing
