#include "shape/valid_set.h"

#include <gtest/gtest.h>

#include <functional>
#include <random>

#include "shape/evaluate.h"
#include "shape/real.h"

namespace pliant {
namespace {

ValidSet checked_set(const std::function<bool(int64_t)>& is_valid) {
  std::vector<bool> answers;
  for (int64_t size = 1; size <= 4096; ++size) answers.push_back(is_valid(size));
  return {answers, std::nullopt};
}

std::string words(const std::function<bool(int64_t)>& is_valid) { return checked_set(is_valid).words(); }

TEST(ValidSet, NamesRanges) {
  EXPECT_EQ(words([](int64_t) { return true; }), "any size");
  EXPECT_EQ(words([](int64_t) { return false; }), "no size");
  EXPECT_EQ(words([](int64_t n) { return n >= 27; }), "at least 27");
  EXPECT_EQ(words([](int64_t n) { return n <= 512; }), "at most 512");
  EXPECT_EQ(words([](int64_t n) { return n >= 224 && n < 240; }), "224 to 239");
  EXPECT_EQ(words([](int64_t n) { return n == 1 || n == 8; }), "1 or 8");
}

TEST(ValidSet, NamesRemainders) {
  EXPECT_EQ(words([](int64_t n) { return n % 2 == 0; }), "even");
  EXPECT_EQ(words([](int64_t n) { return n % 8 == 0; }), "a multiple of 8");
  EXPECT_EQ(words([](int64_t n) { return (n + 7) % 32 < 8; }), "a multiple of 32, or up to 7 below one");
  EXPECT_EQ(words([](int64_t n) { return n % 4 == 3; }), "1 below a multiple of 4");
  EXPECT_EQ(words([](int64_t n) { return n >= 28 && n % 28 < 4; }),
            "at least 28 and a multiple of 28, or up to 3 above one");
  EXPECT_EQ(words([](int64_t n) { return n % 10 == 2 || n % 10 == 5; }), "a multiple of 10 plus 2 or 5");
  EXPECT_EQ(words([](int64_t n) { return n % 16 == 0 && n <= 512; }), "at most 512 and a multiple of 16");
}

TEST(ValidSet, NamesIslandsAndIrregularSets) {
  EXPECT_EQ(words([](int64_t n) { return n % 2 == 0 || n == 3; }), "even; or else 3");
  const auto is_power_of_two = [](int64_t n) { return n > 2 && (n & (n - 1)) == 0; };
  EXPECT_EQ(words(is_power_of_two), "4, 8, 16, 32, 64, 128 or one of 5 more up to 4096");
}

TEST(ValidSet, FindsNeighboursBeyondWhatWasScanned) {
  const ValidSet set({false, false, false, true, false}, Periodicity{1, 4});
  EXPECT_EQ(set.at_or_below(1'000'003), 1'000'000);
  EXPECT_EQ(set.at_or_above(1'000'001), 1'000'004);
  EXPECT_EQ(set.at_or_below(3), std::nullopt);
  EXPECT_EQ(set.checked_up_to(), std::nullopt);
  EXPECT_EQ(set.only(), std::nullopt);
}

Dim random_size(std::mt19937& random, Dim symbol, int depth) {
  const auto number = [&](unsigned limit) { return static_cast<int64_t>(random() % limit); };
  if (depth == 0) return number(4) == 0 ? Dim(number(60)) : symbol;
  const Dim a = random_size(random, symbol, depth - 1);
  const Dim b = random_size(random, symbol, static_cast<int>(number(depth)));
  switch (number(9)) {
    case 0: return a + b;
    case 1: return a - b + number(9);
    case 2: return a * (number(4) + 1);
    case 3: return mod(a, number(7) + 2);
    case 4: return min(a, b);
    case 5: return max(a, b);
    case 6: return broadcast(a, b);
    case 7: return select(less(a, b), a * mod(b, 2), b);
    default: return floor_div(a + number(5), number(5) + 2);
  }
}

TEST(Periodicity, ProofsHoldFarBeyondTheirBound) {
  std::mt19937 random(1);
  int proved = 0;
  for (int round = 0; round < 1500; ++round) {
    DimPool pool;
    const Dim a = random_size(random, pool.symbol(0), 3);
    const Dim b = random_size(random, pool.symbol(0), 2);
    const Dim condition = round % 3 == 0 ? equal(a, b) : round % 3 == 1 ? less(a, b) : either(equal(a, b), equal(a, 1));
    const std::optional<Periodicity> proof = prove_periodicity({condition}, 0, std::vector<int64_t>{1});
    if (!proof || proof->from + proof->period > 3000) continue;
    ++proved;
    const auto holds = [&](int64_t size) { return evaluate(condition, std::vector{size}) != 0; };
    std::vector<bool> answers;
    for (int64_t size = 1; size < proof->from + proof->period; ++size) answers.push_back(holds(size));
    const ValidSet set(answers, proof);
    for (int64_t size = 1; size < 2'000'000; size += 1 + size / 100) {
      ASSERT_EQ(set.contains(size), holds(size)) << to_string(condition) << " at " << size;
    }
  }
  EXPECT_GT(proved, 1000);
}

TEST(Periodicity, ClaimsNothingThroughFloatingPointOrSquares) {
  DimPool pool;
  const Dim size = pool.symbol(0);
  const Dim root = real(RealOp::kToInteger, real(RealOp::kSqrt, real(RealOp::kFromInteger, size)));
  EXPECT_FALSE(prove_periodicity({equal(root * root, size)}, 0, std::vector<int64_t>{1}));
  EXPECT_FALSE(prove_periodicity({equal(mod(size * size, size + 3), 0)}, 0, std::vector<int64_t>{1}));
}

}  // namespace
}  // namespace pliant
