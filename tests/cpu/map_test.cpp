#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <limits>
#include <numeric>

#include "cpu/trial.h"
#include "pliant/error.h"
#include "shape/index_map.h"

namespace pliant::testing {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

Shape random_shape(Trial& trial) {
  for (;;) {
    Shape shape(trial.pick(1, 4));
    for (int64_t& size : shape) size = trial.pick_from({1, 2, 3, 4, 6, 8, 17, 32, 70, 130});
    if (element_count(shape) <= 20000) return shape;
  }
}

/// Indices into a new shape: the axes shuffled, and some of them shifted, strided, reversed, split or dropped.
struct RandomPlace {
  RandomPlace(Trial& trial, const Shape& space, bool one_to_one) {
    const Dims own = trial.indices(space);
    std::vector<size_t> order(space.size());
    std::iota(order.begin(), order.end(), 0);
    if (trial.pick(0, 1) == 0) std::swap(order.back(), order[trial.pick(0, std::ssize(order) - 1)]);
    for (const size_t axis : order) add_axis(trial, own[axis], space[axis], one_to_one);
  }

  void add(Dim index, int64_t size) {
    at.push_back(index);
    shape.push_back(size);
  }

  void add_axis(Trial& trial, Dim index, int64_t size, bool one_to_one) {
    switch (trial.pick(0, one_to_one ? 9 : 12)) {
      case 0:
        if (size < 3) return add(index, size);
        guard = both(guard, both(less_equal(1, index), less(index, size - 1)));
        return add(index - 1, size);
      case 1: return add(index * 2 + 1, 2 * size);
      case 2: return add(size - 1 - index, size);
      case 3: {
        const int64_t part = trial.pick_from({2, 3, 16});
        at.insert(at.begin(), floor_div(index, part));
        shape.insert(shape.begin(), size / part + 1);
        return add(mod(index, part), part);
      }
      case 10: return;
      case 11: return add(floor_div(index, 2), size);
      case 12: return add(min(index + (at.empty() ? Dim(1) : max(at.back(), 0)), size - 1), size);
      default: return add(index, size);
    }
  }

  Shape shape;
  Dims at;
  Dim guard = 1;
};

Expr random_load(Trial& trial, const Shape& space) {
  const RandomPlace place(trial, space, false);
  const DType type = trial.pick(0, 5) == 0 ? DType::kF16 : DType::kF32;
  const Expr load = trial.load(trial.input(place.shape, type), place.at, place.guard);
  return trial.pick(0, 1) == 0 ? load : select(condition_expr(place.guard), load, real_expr(-2));
}

Expr random_value(Trial& trial, const Shape& space, int depth) {
  if (depth == 0) return random_load(trial, space);
  const Expr a = random_value(trial, space, depth - 1);
  const Expr b = random_value(trial, space, static_cast<int>(trial.pick(0, depth - 1)));
  const Dim index = trial.indices(space)[trial.pick(0, std::ssize(space) - 1)];
  switch (trial.pick(0, 5)) {
    case 0: return a * b + a;
    case 1: return apply(Op::kMax, {a, b});
    case 2: return select(condition_expr(less(index, 2)), a, b);
    case 3: return select(apply(Op::kLess, {a, constant_like(a, 0)}), a * 0.1, a) - b;
    case 4: return a + cast(dim_expr(mod(index, 3)), DType::kF32);
    default: return a + b;
  }
}

Store random_store(Trial& trial, const Shape& space, const Expr& value) {
  const RandomPlace place(trial, space, true);
  return {trial.load(trial.output(place.shape), place.at, place.guard), value};
}

TEST(CpuMap, MatchesTheInterpreterOnRandomIndexMaps) {
  for (uint32_t seed = 0; seed < 300 && !HasFailure(); ++seed) {
    Trial trial(seed);
    const Shape space = random_shape(trial);
    const Expr value = random_value(trial, space, static_cast<int>(trial.pick(0, 2)));
    std::vector<Store> stores = {random_store(trial, space, value)};
    if (trial.pick(0, 2) == 0) stores.push_back(random_store(trial, space, value * random_load(trial, space)));
    trial.add_step(Map{}, space, stores);
    trial.expect_agreement();
  }
}

TEST(CpuMap, MatchesTheInterpreterOnRandomReductions) {
  for (uint32_t seed = 0; seed < 200 && !HasFailure(); ++seed) {
    Trial trial(seed);
    const Shape space = random_shape(trial);
    const Expr x = random_value(trial, space, static_cast<int>(trial.pick(0, 1)));
    const Expr weight = apply(Op::kExp, {x - apply(Op::kReduceMax, {x})});
    const Expr total = apply(Op::kReduceSum, {weight});
    Shape rows = space;
    rows.back() = 1;
    std::vector<Store> stores = {random_store(trial, rows, total + apply(Op::kReduceMin, {x}))};
    if (trial.pick(0, 1) == 0) stores.push_back(random_store(trial, space, weight / total));
    trial.add_step(Map{}, space, stores);
    trial.expect_agreement();
  }
}

TEST(CpuMap, NormalisesRowsLongerThanATile) {
  Trial trial;
  const Shape space = {2, 40001};
  const Expr x = trial.load(trial.input(space), trial.indices(space));
  const Expr centred = x - apply(Op::kReduceSum, {x}) * (1.0 / 40001);
  trial.add_step(Map{}, space,
                 {trial.dense_store(space, centred / apply(Op::kSqrt, {apply(Op::kReduceSum, {centred * centred})}))});
  trial.expect_agreement();
}

TEST(CpuMap, FunctionsHoldTheirAccuracyOverTheWholeRange) {
  std::vector<float> values = {0, kNan, kInfinity, 1000, -1000, 1e30F, -1e30F, 1e-20F, 88.5F, -100};
  for (int k = -3000; k <= 3000; ++k) values.push_back(static_cast<float>(k * std::abs(k)) * 1e-5F);
  const Shape space = {std::ssize(values)};
  for (const Op op : {Op::kExp, Op::kTanh, Op::kErf, Op::kSigmoid, Op::kGelu, Op::kGeluTanh, Op::kSqrt, Op::kLog,
                      Op::kSin, Op::kCos, Op::kFloor, Op::kCeil, Op::kRoundEven, Op::kAbs, Op::kNeg}) {
    Trial trial;
    const Expr x = trial.load(trial.input(Tensor::of(space, values)), trial.indices(space));
    trial.add_step(Map{}, space, {trial.dense_store(space, apply(op, {x}))});
    const Tensor actual = trial.run_on_cpu(1)[0];
    const Tensor expected = trial.run_interpreter()[0];
    // These three fade to 0 on the left, where only the absolute error matters.
    const float floor = op == Op::kGelu || op == Op::kGeluTanh ? 4e-7F : (op == Op::kSigmoid ? 1e-9F : 1e-44F);
    for (size_t k = 0; k < values.size(); ++k) {
      const float wanted = expected.values<float>()[k];
      const float tolerance = std::isfinite(wanted) ? 1e-6F * std::abs(wanted) + floor : 0;
      ASSERT_THAT(actual.values<float>()[k], ::testing::NanSensitiveFloatNear(wanted, tolerance))
          << name_of(op) << " of " << values[k];
    }
  }
}

TEST(CpuMap, MinAndMaxPassNanOnFromEveryLane) {
  constexpr int64_t kLength = 83;
  std::vector<float> values(kLength * kLength, 1);
  for (int64_t k = 0; k < kLength; ++k) values[k * kLength + k] = kNan;
  for (const Op op : {Op::kReduceMin, Op::kReduceMax}) {
    for (const bool strided : {false, true}) {
      Trial trial;
      const Dims at = trial.indices({kLength, kLength});
      const Expr x = trial.load(trial.input(Tensor::of({kLength, kLength}, values)), strided ? Dims{at[1], at[0]} : at);
      trial.add_step(Map{}, {kLength, kLength}, {trial.dense_store({kLength}, apply(op, {x}))});
      const Tensor result = trial.run_on_cpu(2)[0];
      for (const float value : result.values<float>()) ASSERT_TRUE(std::isnan(value));
    }
  }
}

TEST(CpuMap, IntegersWrapAndDivideAsTheInterpreterDoes) {
  constexpr int64_t kLowest = std::numeric_limits<int64_t>::min();
  const Tensor values = Tensor::of<int64_t>({9}, {kLowest, -300, -7, -1, 0, 1, 2, 300, -(kLowest + 1)});
  Trial trial;
  const Shape space = {9, 9};
  const Expr a = trial.load(trial.input(values), {trial.indices(space)[0]});
  const Expr b = trial.load(trial.input(values), {trial.indices(space)[1]});
  std::vector<Store> stores;
  for (const Op op : {Op::kAdd, Op::kSub, Op::kMul, Op::kDiv, Op::kRemainder, Op::kMin, Op::kMax, Op::kAnd, Op::kXor}) {
    stores.push_back(trial.dense_store(space, apply(op, {a, b})));
  }
  stores.push_back(trial.dense_store(space, narrow(apply(Op::kAbs, {a}) + apply(Op::kNot, {b}), DType::kI8)));
  trial.add_step(Map{}, space, stores);
  const std::vector<Tensor> actual = trial.run_on_cpu(1);
  const std::vector<Tensor> expected = trial.run_interpreter();
  for (size_t k = 0; k < stores.size(); ++k) {
    EXPECT_TRUE(std::ranges::equal(actual[k].values<int64_t>(), expected[k].values<int64_t>())) << "store " << k;
  }
}

/// A place in [rows, columns] whose row is read from `rows`.
Expr indirect(Trial& trial, BufferId buffer, const std::vector<int64_t>& rows, const Shape& space) {
  const Dims at = trial.indices(space);
  const Expr row = trial.load(trial.input(Tensor::of({space[0]}, rows)), {at[0]});
  const Expr checked = apply(Op::kCheckIndex, {row, dim_expr(trial.plan.buffer(buffer).shape[0])});
  return indirect_load_expr(buffer, DType::kF32, {0, at[1]}, {0}, {checked});
}

TEST(CpuMap, GathersRowsAndScattersThemInOrder) {
  for (const int64_t columns : {1, 5, 100, 5000}) {
    Trial trial;
    const Shape space = {6, columns};
    const Expr from = indirect(trial, trial.input({9, columns}), {8, -1, 0, 3, 3, -9}, space);
    trial.add_step(Map{}, space, {{indirect(trial, trial.output({4, columns}), {2, 3, 2, 0, -2, 3}, space), from}});
    trial.expect_agreement(0);
  }
}

TEST(CpuMap, AnIndexOutOfRangeFailsTheRunAndIsNamed) {
  Trial trial;
  const Shape space = {3, 40000};
  trial.add_step(Map{}, space, {trial.dense_store(space, indirect(trial, trial.input({4, 40000}), {0, 1, 77}, space))});
  EXPECT_THAT([&] { trial.run_on_cpu(3); },
              ::testing::ThrowsMessage<Error>(::testing::HasSubstr("77 is out of range for an axis of size 4")));
}

TEST(CpuMap, AnEmptyRowReducesToTheIdentity) {
  Trial trial;
  const Expr x = trial.load(trial.input({2, 0}), trial.indices({2, 0}));
  trial.add_step(Map{}, {2, 0}, {trial.dense_store({2}, apply(Op::kReduceProduct, {x}))});
  const Tensor result = trial.run_on_cpu(2)[0];
  EXPECT_TRUE(std::ranges::equal(result.values<float>(), std::vector{1.0F, 1.0F}));
}

}  // namespace
}  // namespace pliant::testing
