#include <gtest/gtest.h>

#include <numeric>

#include "small_models.h"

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

}  // namespace
}  // namespace pliant::testing
