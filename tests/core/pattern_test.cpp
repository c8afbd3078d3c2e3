#include "base/pattern.h"

#include <fnmatch.h>
#include <gtest/gtest.h>

#include <random>

namespace pliant {
namespace {

TEST(Patterns, AgreeWithTheShells) {
  std::mt19937 random(1);
  const auto word_of = [&](std::string_view letters) {
    std::string word(random() % 7, ' ');
    for (char& letter : word) letter = letters[random() % letters.size()];
    return word;
  };
  int matches = 0;
  for (int trial = 0; trial < 20000; ++trial) {
    const std::string text = word_of("ab/"), pattern = word_of("ab/*?");
    const bool expected = fnmatch(pattern.c_str(), text.c_str(), 0) == 0;
    ASSERT_EQ(matches_pattern(text, pattern), expected) << text << " and " << pattern;
    matches += expected ? 1 : 0;
  }
  EXPECT_GT(matches, 1000);
}

TEST(Patterns, TakeBracketsAsTheyAreAndALetterAsOne) {
  EXPECT_TRUE(matches_pattern("blocks[3]", "blocks[3]"));
  EXPECT_TRUE(matches_pattern("Zoë", "Zo?"));
  EXPECT_FALSE(matches_pattern("Zoë", "Zo??"));
}

}  // namespace
}  // namespace pliant
