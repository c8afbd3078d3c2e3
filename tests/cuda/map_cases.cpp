#include "cuda/plan_cases.h"

namespace pliant::testing {
namespace {

using enum DType;

Expr unary(Op op, const Expr& x) { return apply(op, {x}); }
Expr mean(const Expr& x, Dim length) { return unary(Op::kReduceSum, x) / cast(dim_expr(length), kF32); }

Expr normalised(const Expr& x, Dim length) {
  const Expr centred = x - mean(x, length);
  return centred / unary(Op::kSqrt, mean(centred * centred, length) + 1e-5);
}

void broadcast_add(PlanMaker& m) {
  const Dims shape = {m.symbol(0), 3, m.symbol(1)};
  const Dims i = m.indices(shape);
  const Expr sum = m.load(m.input(kF16, shape), i) +
                   m.load(m.constant(kF32, {3}), {i[1]}) * m.load(m.input(kF32, {shape[2]}), {i[2]});
  m.step(shape, {m.store(kF16, shape, unary(Op::kGelu, sum))});
}

void every_real_function(PlanMaker& m, DType type) {
  const Dims shape = {40};
  const Expr x = m.load(m.input(type, shape), m.indices(shape)), y = m.load(m.input(type, shape), m.indices(shape));
  const Expr positive = unary(Op::kAbs, x) + 0.5;
  std::vector<Store> stores;
  for (const Op op : {Op::kNeg, Op::kFloor, Op::kCeil, Op::kRoundEven, Op::kExp, Op::kSin, Op::kCos, Op::kAtan,
                      Op::kTanh, Op::kErf, Op::kSigmoid, Op::kGelu, Op::kGeluTanh}) {
    stores.push_back(m.store(type, shape, unary(op, x * 3)));
  }
  for (const Op op : {Op::kSqrt, Op::kLog}) stores.push_back(m.store(type, shape, unary(op, positive)));
  for (const Op op : {Op::kSub, Op::kMin, Op::kMax}) stores.push_back(m.store(type, shape, apply(op, {x, y})));
  for (const Op op : {Op::kDiv, Op::kRemainder}) stores.push_back(m.store(type, shape, apply(op, {y, positive})));
  stores.push_back(m.store(type, shape, apply(Op::kPow, {positive, y})));
  stores.push_back(m.store(kI32, shape, cast(x * 100, kI64)));
  m.step(shape, stores);
}

void every_storage(PlanMaker& m) {
  const Dims shape = {m.symbol(0)};
  const Dims i = m.indices(shape);
  const Expr other = m.load(m.input(kI64, shape), i);
  std::vector<Store> stores = {m.store(kBF16, shape, m.load(m.input(kBF16, shape), i) * 3)};
  const Expr flag = unary(Op::kNot, m.load(m.input(kBool, shape), i));
  stores.push_back(m.store(kBool, shape, apply(Op::kXor, {flag, apply(Op::kLess, {other, integer_expr(1)})})));
  for (const DType type : {kU8, kI8, kU16, kI16, kU32, kI32}) {
    const Expr x = m.load(m.input(type, shape), i);
    stores.push_back(
        m.store(type, shape, select(flag, x / other, narrow(x * 77, type) - apply(Op::kRemainder, {x, other}))));
  }
  m.step(shape, stores);
}

void transpose(PlanMaker& m) {
  const Dims shape = {2, m.symbol(0), m.symbol(1)};
  const Dims i = m.indices(shape);
  m.step(shape, {m.store(kF16, shape, m.load(m.input(kF32, {2, shape[2], shape[1]}), {i[0], i[2], i[1]}))});
}

void concat_and_reverse(PlanMaker& m) {
  const Dim first = m.symbol(0), second = m.symbol(1);
  const Dims shape = {5, first + second};
  const Dims i = m.indices(shape);
  const Expr left = m.load(m.input(kF16, {5, first}), i, less(i[1], first));
  const Expr right = m.load(m.input(kF16, {5, second}), {4 - i[0], i[1] - first}, less_equal(first, i[1]));
  m.step(shape, {m.store(kF16, shape, left + right)});
}

// Divisions of numbers that may be negative, by sizes.
void roll_and_repeat(PlanMaker& m) {
  const Dim length = m.symbol(0), repeats = m.symbol(1);
  const Dims shape = {3, length * repeats};
  const Dims i = m.indices(shape);
  const BufferId x = m.input(kF32, {3, length});
  m.step(shape, {m.store(kF32, shape,
                         m.load(x, {i[0], mod(i[1] - 8, length)}) + m.load(x, {i[0], floor_div(i[1], repeats)}))});
}

// Each division is small, though its numerator times its stride is not.
void shuffle_blocks(PlanMaker& m) {
  const Dims shape = {m.symbol(0) * 4900};
  const Dim i = m.indices(shape)[0];
  const Dims at = {floor_div(i, 4900), mod(i, 70), mod(floor_div(i, 70), 70)};
  m.step(shape, {m.store(kF16, shape, m.load(m.input(kF16, {m.symbol(0), 70, 70}), at))});
}

void wide_indices(PlanMaker& m) {
  const Dims shape = {m.symbol(0)};
  const Dim large = m.indices(shape)[0] * m.symbol(1) * m.symbol(1);
  m.step(shape, {m.store(kI64, shape, dim_expr(floor_div(large - 5, m.symbol(0))))});
}

void gather_rows(PlanMaker& m) {
  const Dims shape = {9, m.symbol(0)};
  const Dims i = m.indices(shape);
  const Expr index = apply(Op::kCheckIndex, {m.load(m.input(kI64, {9}), {i[0]}), integer_expr(100)});
  m.step(shape,
         {m.store(kF16, shape, indirect_load_expr(m.input(kF16, {100, shape[1]}), kF16, {0, i[1]}, {0}, {index}))});
}

// With a residual that is stored too, and windows of 4 x 4 that overhang the picture.
void layer_norm_into_windows(PlanMaker& m) {
  constexpr int64_t kChannels = 768;
  const Dim height = m.symbol(0), width = m.symbol(1);
  const Dims picture = {height, width, kChannels};
  const Dims shape = {ceil_div(height, 4), ceil_div(width, 4), 4, 4, kChannels};
  const Dims i = m.indices(shape);
  const Dims at = {i[0] * 4 + i[2], i[1] * 4 + i[3], i[4]};
  const Dim inside = both(less(at[0], height), less(at[1], width));
  const Expr sum = m.load(m.input(kF16, picture), at, inside) + m.load(m.input(kF16, picture), at, inside);
  const Expr value = normalised(sum, kChannels) * m.load(m.constant(kF32, {kChannels}), {i[4]});
  m.step(shape, {{m.load(m.output(kF16, picture), at, inside), sum}, m.store(kF16, shape, value)});
}

void layer_norm_to_channels_first(PlanMaker& m) {
  const Dims shape = {m.symbol(0), 256};
  const Dims i = m.indices(shape);
  m.step(shape,
         {{m.load(m.output(kF32, {256, shape[0]}), {i[1], i[0]}), normalised(m.load(m.input(kF16, shape), i), 256)}});
}

void softmax(PlanMaker& m) {
  const Dims shape = {m.symbol(0), m.symbol(1)};
  const Dims i = m.indices(shape);
  const Expr x = m.load(m.input(kF32, shape), i);
  const Expr power = unary(Op::kExp, x - unary(Op::kReduceMax, x));
  const Expr total = unary(Op::kReduceSum, power);
  m.step(shape, {m.store(kF32, shape, power / total), {m.load(m.output(kF32, {shape[0]}), {i[0]}), total}});
}

void global_pool(PlanMaker& m) {
  const Dims shape = {2, m.symbol(0), m.symbol(1)};
  const Dims i = m.indices(shape);
  const Expr x = m.load(m.input(kF16, {2, shape[2], shape[1]}), {i[0], i[2], i[1]});
  m.step(shape, {{m.load(m.output(kF16, {2, shape[1]}), {i[0], i[1]}), mean(x, shape[2])}});
}

void max_pool(PlanMaker& m) {
  const Dim size = m.symbol(0), pooled = ceil_div(size, 2);
  const Dims shape = {pooled, pooled, 16, 9};
  const Dims i = m.indices(shape);
  const Dim y = 2 * i[0] + floor_div(i[3], 3) - 1, x = 2 * i[1] + mod(i[3], 3) - 1;
  const Dim inside = both(both(less_equal(0, y), less(y, size)), both(less_equal(0, x), less(x, size)));
  const Expr value =
      select(condition_expr(inside), m.load(m.input(kF16, {size, size, 16}), {y, x, i[2]}, inside), real_expr(-1e30));
  m.step(shape, {{m.load(m.output(kF16, {pooled, pooled, 16}), {i[0], i[1], i[2]}), unary(Op::kReduceMax, value)}});
}

void index_of_largest(PlanMaker& m) {
  const Dims shape = {7, 300};
  const Dims i = m.indices(shape);
  const Expr x = m.load(m.input(kF64, shape), i);
  const Expr is_largest = apply(Op::kEqual, {x, unary(Op::kReduceMax, x)});
  const Expr first = unary(Op::kReduceMin, select(is_largest, dim_expr(i[1]), integer_expr(300)));
  const Expr any = unary(Op::kReduceMax, apply(Op::kLess, {real_expr(2.8, kF64), x}));
  m.step(shape, {{m.load(m.output(kI64, {7}), {i[0]}), first}, {m.load(m.output(kBool, {7}), {i[0]}), any}});
}

// Two steps, so that one waits for the other.
void scalar_chain(PlanMaker& m) {
  const BufferId middle = m.plan.add_temporary(kF32, {});
  m.step({}, {{m.load(middle, {}), m.load(m.input(kF32, {}), {}) * 2}});
  m.step({}, {m.store(kF32, {}, m.load(middle, {}) + 1)});
}

// Two chains that share nothing but the input, and memory if the arena uses it again. The second forks and joins.
void branches(PlanMaker& m) {
  const Dims shape = {m.symbol(0)};
  const Dims i = m.indices(shape);
  const auto into_temporary = [&](const Expr& value) {
    Expr place = m.load(m.plan.add_temporary(kF32, shape), i);
    m.step(shape, {{place, value}});
    return place;
  };
  const Expr x = m.load(m.input(kF32, shape), i);
  m.step(shape, {m.store(kF32, shape, into_temporary(x * 2) + 1)});
  const Expr left = into_temporary(x * 3), right = into_temporary(x + 4);
  m.step(shape, {m.store(kF32, shape, left * right)});
}

}  // namespace

std::vector<PlanCase> map_cases() {
  return {{"BroadcastAdd", broadcast_add, {{200, 64}, {3, 7}, {2000, 6}, {0, 8}}},
          {"Functions16", [](PlanMaker& m) { every_real_function(m, kF16); }},
          {"Functions32", [](PlanMaker& m) { every_real_function(m, kF32); }},
          {"Functions64", [](PlanMaker& m) { every_real_function(m, kF64); }},
          {"EveryStorage", every_storage, {{32776}, {13}}},
          {"Transpose", transpose, {{250, 72}, {301, 3}, {5, 37}}},
          {"ConcatAndReverse", concat_and_reverse, {{16, 8000}, {12, 8004}, {3, 8}, {0, 8}}},
          {"RollAndRepeat", roll_and_repeat, {{16, 1000}, {7, 3}, {6, 2000}}},
          {"ShuffleBlocks", shuffle_blocks, {{2}}},
          {"WideIndices", wide_indices, {{100, 3}, {100, 1000000}}},
          {"GatherRows", gather_rows, {{4000}, {5}}},
          {"LayerNormIntoWindows", layer_norm_into_windows, {{6, 5}, {38, 41}}},
          {"LayerNormToChannelsFirst", layer_norm_to_channels_first, {{37}}},
          {"Softmax", softmax, {{600, 64}, {700, 197}, {2, 65536}, {3, 1}, {3, 0}}},
          {"GlobalPool", global_pool, {{512, 49}, {24, 5000}, {5, 9}}},
          {"MaxPool", max_pool, {{12}, {7}}},
          {"IndexOfLargest", index_of_largest},
          {"ScalarChain", scalar_chain},
          {"Branches", branches, {{64}, {40000}}}};
}

}  // namespace pliant::testing
