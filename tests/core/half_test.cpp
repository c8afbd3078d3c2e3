#include "base/half.h"

#include <gtest/gtest.h>

#include <cmath>

namespace pliant {
namespace {

TEST(Half, EveryValueSurvivesARoundTripAndTiesGoToEven) {
  for (uint16_t bits = 0; bits < 0x7bff; ++bits) {
    const int exponent = bits >> 10;
    const float value =
        std::ldexp(static_cast<float>((bits & 0x3ff) + (exponent > 0 ? 1024 : 0)), std::max(exponent, 1) - 25);
    ASSERT_EQ(half_to_float(bits), value);
    ASSERT_EQ(float_to_half(-value), bits | 0x8000);
    const float halfway = (value + half_to_float(bits + 1)) / 2;
    ASSERT_EQ(float_to_half(halfway), bits + (bits & 1));
  }
}

TEST(Half, WhatIsTooLargeBecomesInfinite) {
  EXPECT_EQ(half_to_float(float_to_half(65519.0F)), kLargestHalf);
  EXPECT_TRUE(std::isinf(half_to_float(float_to_half(65520.0F))));
  EXPECT_TRUE(std::isnan(half_to_float(float_to_half(NAN))));
}

}  // namespace
}  // namespace pliant
