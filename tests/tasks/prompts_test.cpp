#include "tasks/segment/prompts.h"

#include <cmath>

#include "support/scratch.h"

namespace pliant::testing {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

TEST(Prompts, BoxesMayBeSpelledAsPeoplePasteThem) {
  for (const char* text : {
           "[[1, 2, 30, 40], [-5, 6.5, 70, 80]]",
           "[[1,2,30,40,],[-5,6.5,70,80],]",
           "[(1, 2, 30, 40), (-5, 6.5, 70, 80)]",
           "[[[1, 2, 30, 40], [-5, 6.5, 70, 80]]]",
           "[1, 2, 30, 40], [-5, 6.5, 70, 80]",
           "[1, 2, 30, 40],\n[-5, 6.5, 70, 80],\n",
           "[[ 1.   2.  30.  40. ]\n [-5.   6.5 70.  80. ]]",
           "tensor([[1.0, 2.0, 3e1, 4.0e+01],\n        [-5.0, 6.5, 70.0, 80.0]])",
           "array([[ 1. ,  2. , 30. , 40. ],\n       [-5. ,  6.5, 70. , 80. ]], dtype=float32)",
           "tensor([[1, 2, 30, 40], [-5, 6.5, 70, 80]], device='cuda:0', dtype=torch.float64)",
           "1;2;30;40\n;;;\n-5;6.5;70;80\n",
           "1,2,30,40;-5,6.5,70,80",
           "1\t2\t30\t40\r\n\r\n-5\t6.5\t70\t80\r\n",
           "'[[1, 2, 30, 40], [-5, 6.5, 70, 80]]'",
           "\uFEFF [[1,\u00A02, 30, 40], [\u22125, 6.5, 70, 80]]\r\n",
       }) {
    EXPECT_THAT(parse_prompts(text, ""), ElementsAre(Prompt{Box{1, 2, 30, 40}}, Prompt{Box{-5, 6.5, 70, 80}})) << text;
  }
  for (const char* text : {"[1, 2, 30, 40]", "1,2,30,40", "((1, 2, 30, 40))"}) {
    EXPECT_THAT(parse_prompts(text, ""), ElementsAre(Prompt{Box{1, 2, 30, 40}})) << text;
  }
  EXPECT_TRUE(parse_prompts("[]", "").empty());
}

TEST(Prompts, PointsBelongToOneObjectUnlessGrouped) {
  EXPECT_THAT(parse_prompts("", "3,4"), ElementsAre(Prompt{.points = {{3, 4}}}));
  EXPECT_THAT(parse_prompts("", "[[3, 4], [5, 6, 0]]"), ElementsAre(Prompt{.points = {{3, 4}, {5, 6, false}}}));
  EXPECT_THAT(parse_prompts("", "[[[3, 4]], [[5, 6, 1]]]"),
              ElementsAre(Prompt{.points = {{3, 4}}}, Prompt{.points = {{5, 6}}}));
  EXPECT_THAT(parse_prompts("[[0, 0, 9, 9], [1, 1, 8, 8]]", "[[], [[5, 6]]]"),
              ElementsAre(Prompt{Box{0, 0, 9, 9}}, Prompt{Box{1, 1, 8, 8}, {{5, 6}}}));
}

TEST(Prompts, MalformedTextIsExplained) {
  const std::array<std::string, 3> cases[] = {
      {"[[1, 2, 3, 4], [5, 6, 7]]", "", "box 2 needs 4 numbers, and has 3"},
      {"[1, 2, 3, 4, 5, 6, 7, 8]", "", "box 1 needs 4 numbers, and has 8"},
      {"[[1, 2, 3, 4]", "", "expected ']' at the end"},
      {"[[1, 2, 3, 4]]]", "", "at ']'"},
      {"[[1, 2, x, 4]]", "", "expected a number at 'x, 4]]'"},
      {"[[1, 2, nan, 4]]", "", "expected a number"},
      {"[[1, 2,, 3, 4]]", "", "expected a number"},
      {"[[1, 2, 3.5.5]]", "", "expected a number"},
      {"[[1, 2, 3-4]]", "", "expected a number"},
      {"[[1, 2, 3, 4], 5]", "", "box 2 is not a list"},
      {std::string(100'000, '['), "", "nested"},
      {"", "[[1, 2, 7]]", "the label 7"},
      {"", "[1, 2, 3, 4]", "needs 2 or 3 numbers, and has 4"},
      {"[[1, 2, 3, 4], [5, 6, 7, 8]]", "[[1, 2], [5, 6]]", "boxes for 2 objects but points for 1"},
  };
  for (const auto& test : cases) EXPECT_THAT(complaint([&] { parse_prompts(test[0], test[1]); }), HasSubstr(test[2]));
  EXPECT_GT(refusals_of_damaged("[[1, 2, 3, 4], (5, 6.5, 7, 8)]", 2000,
                                [](const std::string& text) { parse_prompts(text, text); }),
            1000);
}

TEST(Prompts, AreFittedToThePicture) {
  EXPECT_THAT(fit_prompts({{Box{-5, 10, 700, 1e9}}}, 640, 480), ElementsAre(Prompt{Box{0, 10, 640, 480}}));
  const auto about = [](const Prompt& prompt) { return complaint([&] { fit_prompts({prompt}, 640, 480); }); };
  EXPECT_THAT(about({Box{50, 10, 20, 30}}), AllOf(HasSubstr("[50, 10, 20, 30] is inverted"), HasSubstr("x2 < x1")));
  EXPECT_THAT(about({Box{5, 10, 5, 30}}), HasSubstr("no area"));
  EXPECT_THAT(about({Box{640, 0, 700, 30}}), HasSubstr("outside the picture, which is 640 wide and 480 high"));
  EXPECT_THAT(about({Box{0, 0, NAN, 30}}), HasSubstr("not a number"));
  EXPECT_THAT(about({.points = {{5, 481}}}), HasSubstr("[5, 481] of object 1 lies outside"));
  EXPECT_THAT(about({}), HasSubstr("neither"));
}

}  // namespace
}  // namespace pliant::testing
