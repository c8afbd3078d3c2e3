#include "shape/dim.h"

#include <gtest/gtest.h>

#include <random>

#include "shape/evaluate.h"
#include "shape/index_map.h"
#include "shape/integer.h"
#include "shape/real.h"

namespace pliant {
namespace {

class Sizes : public ::testing::Test {
 protected:
  DimPool pool_;
  Dim h_ = pool_.symbol(0);
  Dim w_ = pool_.symbol(1);
};

TEST_F(Sizes, StridedLayersGiveOneDivision) {
  Dim size = h_;
  for (int layer = 0; layer < 5; ++layer) size = floor_div(size + 2 - 3, 2) + 1;
  EXPECT_EQ(size, ceil_div(h_, 32));
  EXPECT_EQ(to_string(size * 2), "2 * ceil(s0 / 32)");
}

TEST_F(Sizes, ExportersSentinelsAndTestsFoldAway) {
  EXPECT_EQ(min(h_, kHighest), h_);
  EXPECT_EQ(select(equal(h_, -1), 1, h_), h_);
  EXPECT_EQ(equal(h_ * 2, 7), 0);
  EXPECT_EQ(floor_div(h_ * (w_ + 1) * 6, (w_ + 1) * 3), h_ * 2);
}

TEST_F(Sizes, FloatingPointKeepsItsRounding) {
  const auto scaled = [&](float scale) {
    return real(RealOp::kToInteger,
                real(RealOp::kToSingle, real(RealOp::kMul, real(RealOp::kFromInteger, h_), real_constant(scale))));
  };
  EXPECT_EQ(scaled(2), h_ * 2);
  EXPECT_EQ(scaled(0.5F), floor_div(h_, 2));
  // 0.7F is a little below 0.7, and only fp32's rounding brings the product back up to 7.
  EXPECT_EQ(evaluate(scaled(0.7F), std::vector<int64_t>{10}), 7);
}

TEST_F(Sizes, RavelUndoesUnravel) {
  const Dims shape{h_, ceil_div(w_, 2), 3, w_ + 1};
  const Dim position = pool_.index(0, product(shape));
  EXPECT_EQ(ravel(unravel(position, shape), shape), position);
  const Dims indices = pool_.indices(shape);
  EXPECT_EQ(unravel(ravel(indices, shape), shape), indices);
}

TEST_F(Sizes, RefiningMakesHeadsAffine) {
  const Dim merged = pool_.index(0, h_ * 12);
  const Dim position = floor_div(merged, 12) * 5000 + mod(merged, 12) * 64;
  const Refinement finer = refine(pool_, {h_ * 12}, {position});
  EXPECT_EQ(finer.shape, (Dims{h_, 12}));
  EXPECT_EQ(as_affine(Substitution::of_indices(finer.old_indices)(position), 2).value().strides, (Dims{5000, 64}));
}

/// A Dim, and beside it the number that plain arithmetic gives for it.
struct Twin {
  Dim dim;
  int64_t value;
};

Twin combine(const Twin& a, const Twin& b, const Twin& c, uint32_t choice) {
  const auto truth = [](bool holds) { return holds ? int64_t{1} : 0; };
  const int64_t x = a.value;
  const int64_t y = b.value;
  switch (choice % 16) {
    case 0:
    case 1: return {a.dim + b.dim, x + y};
    case 2: return {a.dim - b.dim, x - y};
    case 3:
    case 4: return {a.dim * b.dim, x * y};
    case 5: return {a.dim * b.dim + c.dim, x * y + c.value};
    case 6:
    case 7: return {floor_div(a.dim, b.dim), floor_quotient(x, y)};
    case 8: return {mod(a.dim, b.dim), floor_remainder(x, y)};
    case 9: return {min(a.dim, b.dim), std::min(x, y)};
    case 10: return {max(a.dim, b.dim), std::max(x, y)};
    case 11: return {select(less(a.dim, b.dim), c.dim, a.dim), x < y ? c.value : x};
    case 12: return {either(equal(a.dim, b.dim), negate(less_equal(a.dim, c.dim))), truth(x == y || x > c.value)};
    case 13: return {broadcast(a.dim, b.dim), x == 1 ? y : x};
    case 14: return {trunc_div(a.dim, b.dim), y == 0 ? 0 : x / y};
    default: return {join_digits(floor_div(a.dim, b.dim) * b.dim + mod(a.dim, b.dim)), x};
  }
}

TEST(Simplifier, AgreesWithPlainArithmetic) {
  for (uint32_t seed = 0; seed < 4000; ++seed) {
    std::mt19937 random(seed);
    const auto below = [&](int64_t limit) { return static_cast<int64_t>(random() % static_cast<uint32_t>(limit)); };
    DimPool pool;
    const std::vector<int64_t> symbols{1 + below(4), 1 + below(40)};
    const std::vector<int64_t> indices{below(symbols[1]), below(6), below(symbols[0] * 4)};
    std::vector<Twin> known{{pool.symbol(0), symbols[0]}, {pool.symbol(1), symbols[1]}};
    if (seed % 2 == 0) {
      const Dims moving = pool.indices({pool.symbol(1), 6, pool.symbol(0) * 4});
      for (size_t k = 0; k < moving.size(); ++k) known.push_back({moving[k], indices[k]});
    }
    const auto any = [&] {
      const int64_t constant = below(15) - 2;
      return below(3) == 0 ? Twin{constant, constant}
                           : known[static_cast<size_t>(below(static_cast<int64_t>(known.size())))];
    };
    for (int step = 0; step < 12; ++step) {
      const Twin a = any();
      const Twin b = any();
      // Dividing a position by an extent of 0 means that there is no element, so any value may come of it.
      if (b.value == 0 && a.dim.has_index()) continue;
      const Twin result = combine(a, b, any(), random());
      ASSERT_EQ(evaluate(result.dim, symbols, indices), result.value)
          << "seed " << seed << ": " << to_string(result.dim) << " from " << to_string(a.dim) << " and "
          << to_string(b.dim);
      ASSERT_LE(result.dim.bounds().low, result.value) << to_string(result.dim);
      ASSERT_GE(result.dim.bounds().high, result.value) << to_string(result.dim);
      if (std::abs(result.value) < 10000) known.push_back(result);
    }
  }
}

}  // namespace
}  // namespace pliant
