#include <gtest/gtest.h>

#include <limits>

#include "cpu/trial.h"
#include "shape/index_map.h"
#include "support/tensors.h"

namespace pliant::testing {
namespace {

/// Some of: a bias, a residual, an activation, and a store that crops or transposes.
std::vector<Store> random_epilogue(Trial& trial, const Shape& shape) {
  Dims at = trial.indices(shape);
  Expr value = result_expr(DType::kF32);
  if (trial.pick(0, 4) == 0) value = value * trial.load(trial.constant({shape.back()}), {at.back()});
  if (trial.pick(0, 3) > 0) value = value + trial.load(trial.constant({shape.back()}), {at.back()});
  if (trial.pick(0, 2) == 0) value = trial.load(trial.input(shape), at) + value;
  const auto clamped = [](const Expr& x, double high) {
    return apply(Op::kMin, {apply(Op::kMax, {x, constant_like(x, 0)}), constant_like(x, high)});
  };
  switch (trial.pick(0, 9)) {
    case 5: value = clamped(value, 6); break;
    case 6: value = value * clamped(value * (1.0 / 6) + 0.5, 1); break;
    case 7: value = value + trial.load(trial.constant({8}), {mod(at.back(), 8)}); break;
    case 0: value = apply(Op::kMax, {value, constant_like(value, 0)}); break;
    case 1: value = apply(Op::kGelu, {value}); break;
    case 2: value = select(apply(Op::kLess, {value, constant_like(value, 0)}), value * 0.1, value); break;
    case 3: value = value * apply(Op::kSigmoid, {value}); break;
    case 4: value = apply(Op::kGeluTanh, {value}); break;
    default: break;
  }
  if (trial.pick(0, 2) == 0) value = value + trial.load(trial.input(shape), at);
  Shape stored = shape;
  Dim guard = 1;
  switch (trial.pick(0, 5)) {
    case 0:
      std::rotate(at.begin(), at.end() - 1, at.end());
      std::rotate(stored.begin(), stored.end() - 1, stored.end());
      break;
    case 1: guard = less(at[at.size() - 2], shape[shape.size() - 2] / 2 + 1); break;
    case 2:
      stored.back() += 5;
      at.back() = at.back() + 3;
      break;
    default: break;
  }
  return {{trial.load(trial.output(stored), at, guard), value}};
}

DType random_type(Trial& trial) { return trial.pick(0, 7) == 0 ? DType::kF16 : DType::kF32; }

View random_matrices(Trial& trial, Shape shape, bool is_constant) {
  const size_t last = shape.size() - 1;
  const bool transposed = trial.pick(0, 2) == 0;
  if (transposed) std::swap(shape[last], shape[last - 1]);
  View view = trial.plan.dense_view(is_constant ? trial.constant(shape, random_type(trial))
                                                : trial.input(shape, random_type(trial)));
  if (transposed) {
    std::swap(view.shape[last], view.shape[last - 1]);
    std::swap(view.strides[last], view.strides[last - 1]);
  }
  if (last > 1 && trial.pick(0, 2) == 0) view.strides[0] = 0;
  return view;
}

TEST(CpuMatMul, MatchesTheInterpreterOnRandomProducts) {
  for (uint32_t seed = 0; seed < 150 && !HasFailure(); ++seed) {
    Trial trial(seed);
    const int64_t m = trial.pick_from({1, 2, 5, 7, 13, 50, 200});
    const int64_t n = trial.pick_from({1, 3, 16, 40, 64, 150, 300});
    const int64_t k = m * n < 3000 ? trial.pick_from({0, 1, 33, 1100}) : trial.pick_from({3, 20});
    const Shape batch = trial.pick(0, 2) == 0 ? Shape{2, trial.pick(1, 2)} : Shape{};
    const auto with_batch = [&](int64_t rows, int64_t columns) {
      Shape shape = batch;
      shape.insert(shape.end(), {rows, columns});
      return shape;
    };
    const MatMul product{random_matrices(trial, with_batch(m, k), trial.pick(0, 5) == 0),
                         random_matrices(trial, with_batch(k, n), trial.pick(0, 2) > 0)};
    trial.add_step(product, with_batch(m, n), random_epilogue(trial, with_batch(m, n)));
    trial.expect_agreement();
  }
}

TEST(CpuMatMul, KeepsDoublePrecision) {
  Trial trial;
  const MatMul product{trial.plan.dense_view(trial.input({3, 50}, DType::kF64)),
                       trial.plan.dense_view(trial.constant({50, 4}, DType::kF64))};
  trial.add_step(product, {3, 4}, {trial.dense_store({3, 4}, result_expr(DType::kF64))});
  trial.expect_agreement(1e-14);
}

struct ConvCase {
  Shape picture;  // [N, spatial..., C]
  int64_t outputs = 1;
  Shape kernel;
  int64_t groups = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  bool constant_weights = true;
};

void check_conv(Trial& trial, const ConvCase& test) {
  const size_t rank = test.kernel.size();
  Shape weights = {test.outputs, test.picture.back() / test.groups};
  weights.insert(weights.end(), test.kernel.begin(), test.kernel.end());
  const auto channels_last = [](auto& sizes) { std::rotate(sizes.begin() + 1, sizes.begin() + 2, sizes.end()); };
  Conv conv{.input = trial.plan.dense_view(trial.input(test.picture, random_type(trial))),
            .strides = Shape(rank, test.stride),
            .dilations = Shape(rank, test.dilation),
            .groups = test.groups};
  if (test.constant_weights) {
    conv.weights = trial.plan.dense_view(trial.constant(weights, random_type(trial)));
    channels_last(conv.weights.shape);
    channels_last(conv.weights.strides);
  } else {
    channels_last(weights);
    conv.weights = trial.plan.dense_view(trial.input(weights));
  }
  Shape shape = {test.picture[0]};
  for (size_t axis = 0; axis < rank; ++axis) {
    const int64_t reach = (test.kernel[axis] - 1) * test.dilation + 1;
    const int64_t before = trial.pick(0, 5) == 0 ? trial.pick(0, 3) : reach / 2;
    const int64_t after = std::max(trial.pick(0, reach / 2), reach - before - test.picture[axis + 1]);
    conv.pads_before.emplace_back(before);
    conv.pads_after.emplace_back(after);
    shape.push_back((test.picture[axis + 1] + before + after - reach) / test.stride + 1);
  }
  shape.push_back(test.outputs);
  trial.add_step(conv, shape, random_epilogue(trial, shape));
  trial.expect_agreement();
}

TEST(CpuConv, MatchesTheInterpreterOnRandomConvolutions) {
  for (uint32_t seed = 0; seed < 120 && !HasFailure(); ++seed) {
    Trial trial(seed);
    const int64_t groups = trial.pick_from({1, 1, 1, 2, 3});
    ConvCase test{
        .picture = {trial.pick(1, 2), trial.pick(1, 9), trial.pick(1, 14), groups * trial.pick_from({1, 3, 16, 37})},
        .outputs = groups * trial.pick_from({1, 4, 9, 32}),
        .kernel = {trial.pick_from({1, 1, 3, 4}), trial.pick_from({1, 1, 3, 5})},
        .groups = groups,
        .stride = trial.pick_from({1, 1, 2, 3}),
        .dilation = trial.pick_from({1, 1, 2}),
        .constant_weights = trial.pick(0, 4) > 0};
    if (trial.pick(0, 9) == 0) {
      test.picture.insert(test.picture.begin() + 1, 3);
      test.kernel.insert(test.kernel.begin(), 2);
    }
    check_conv(trial, test);
  }
}

TEST(CpuConv, DepthwiseMatchesTheInterpreter) {
  for (uint32_t seed = 0; seed < 40 && !HasFailure(); ++seed) {
    Trial trial(seed);
    const int64_t channels = trial.pick_from({2, 16, 24, 64, 150, 330});
    const int64_t side = trial.pick_from({3, 5});
    check_conv(trial, {.picture = {trial.pick(1, 2), trial.pick(1, 5), trial.pick(1, 40), channels},
                       .outputs = channels,
                       .kernel = {side, side},
                       .groups = channels,
                       .stride = trial.pick(1, 2),
                       .dilation = trial.pick_from({1, 1, 2})});
  }
}

TEST(CpuConv, LargeThreeByThreeMatchesTheInterpreter) {
  // Many patches with small weights, and few patches with large ones: Winograd's two ways to share its work.
  for (const auto& [picture, outputs] : std::vector<std::pair<Shape, int64_t>>{
           {{2, 21, 30, 19}, 40}, {{1, 33, 18, 32}, 70}, {{1, 15, 12, 270}, 130}, {{1, 12, 11, 64}, 200}}) {
    Trial trial(static_cast<uint32_t>(outputs));
    check_conv(trial, {.picture = picture, .outputs = outputs, .kernel = {3, 3}});
  }
}

TEST(CpuConv, LargeThreeByThreeWithStrideTwoMatchesTheInterpreter) {
  for (const auto& [picture, outputs] :
       std::vector<std::pair<Shape, int64_t>>{{{2, 39, 48, 50}, 100}, {{1, 32, 40, 150}, 130}}) {
    Trial trial(static_cast<uint32_t>(outputs));
    check_conv(trial, {.picture = picture, .outputs = outputs, .kernel = {3, 3}, .stride = 2});
  }
}

/// Heads [batch, tokens, heads, size], seen as [batch, heads, tokens, size].
View heads_of(Trial& trial, int64_t tokens, int64_t size) {
  View view = trial.plan.dense_view(trial.input({2, tokens, 2, size}, random_type(trial)));
  std::swap(view.shape[1], view.shape[2]);
  std::swap(view.strides[1], view.strides[2]);
  return view;
}

void check_attention(Trial& trial, const Attention& attention) {
  const Shape shape = {2, 2, attention.q.shape[2].constant(), attention.v.shape[3].constant()};
  const Dims at = trial.indices(shape);
  const Expr place = trial.load(trial.output({2, shape[2], 2, shape[3]}), {at[0], at[2], at[1], at[3]});
  trial.add_step(attention, shape, {{place, result_expr(DType::kF32)}});
  trial.expect_agreement();
}

TEST(CpuAttention, MatchesTheInterpreterForAnyHeadSizeAndBias) {
  for (uint32_t seed = 0; seed < 40 && !HasFailure(); ++seed) {
    Trial trial(seed);
    const int64_t queries = trial.pick_from({1, 7, 16, 70, 300});
    const int64_t keys = queries > 100 ? 9 : trial.pick_from({1, 7, 80, 200});
    const int64_t size = trial.pick_from({1, 14, 33, 64});
    Attention attention{heads_of(trial, queries, size), heads_of(trial, keys, size),
                        heads_of(trial, keys, trial.pick_from({size, 5})), 0.3F};
    if (trial.pick(0, 1) == 0) {
      attention.bias = random_matrices(trial, {2, 2, queries, keys}, false);
      if (trial.pick(0, 2) == 0) attention.bias->strides[2] = 0;
    }
    check_attention(trial, attention);
  }
}

TEST(CpuAttention, AddsRelativePositions) {
  for (const auto& [height, width] :
       std::vector<std::pair<int64_t, int64_t>>{{1, 1}, {14, 14}, {3, 32}, {9, 5}, {2, 70}}) {
    Trial trial(static_cast<uint32_t>(width));
    const int64_t tokens = height * width;
    Attention attention{heads_of(trial, tokens, 6), heads_of(trial, tokens, 6), heads_of(trial, tokens, 6), 0.4F};
    attention.positions = {height, width, trial.constant({2 * height - 1, 6}), trial.constant({2 * width - 1, 6})};
    if (height == 9) attention.bias = trial.plan.dense_view(trial.input({2, 2, tokens, tokens}));
    check_attention(trial, attention);
  }
}

TEST(CpuAttention, TakesMasksThatHideWholeBlocksOfKeys) {
  constexpr int64_t kKeys = 300;
  for (const float hidden : {-std::numeric_limits<float>::infinity(), std::numeric_limits<float>::lowest()}) {
    for (const int64_t first_seen : {0, 250}) {
      Trial trial;
      std::vector<float> mask(kKeys, hidden);
      std::fill_n(mask.begin() + first_seen, 20, 0.0F);
      Attention attention{heads_of(trial, 5, 8), heads_of(trial, kKeys, 8), heads_of(trial, kKeys, 8), 1.0F};
      attention.bias = View{trial.input(Tensor::of({kKeys}, mask)), 0, {2, 2, 5, kKeys}, {0, 0, 0, 1}};
      check_attention(trial, attention);
    }
  }
}

TEST(CpuAttention, FollowsScoresThatRiseOrFallSteeply) {
  constexpr int64_t kKeys = 400;
  for (const float slope : {-3.0F, 0.2F, 3.0F}) {
    Trial trial;
    std::vector<float> ramp;
    // The largest is 0, so that the scores that count are exact.
    for (int64_t key = 0; key < kKeys; ++key) ramp.push_back(slope * static_cast<float>(slope > 0 ? key - kKeys : key));
    Attention attention{heads_of(trial, 20, 8), heads_of(trial, kKeys, 8), heads_of(trial, kKeys, 8), 1.0F};
    attention.bias = View{trial.input(Tensor::of({kKeys}, ramp)), 0, {2, 2, 20, kKeys}, {0, 0, 0, 1}};
    check_attention(trial, attention);
  }
}

}  // namespace
}  // namespace pliant::testing
