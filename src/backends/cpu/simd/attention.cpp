#include "backends/cpu/simd/attention.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/attention.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/gemm-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pliant::cpu::HWY_NAMESPACE {
namespace {

/// Writes the scores of kKeys keys, and raises `peaks` to them.
template <int kKeys, int kVectors>
HWY_NOINLINE void score_keys(const QueryPanel& panel, const KeyBlock& block, int64_t first, float* peaks) {
  constexpr int64_t kWidth = kVectors * kLanes;
  float* scores = block.scores + first * kWidth;
  Sums<kKeys, kVectors> sums;
  if (panel.row_terms != nullptr) {
    sums.for_each([&](Vector& sum, int key, int64_t lane) HWY_ATTR {
      sum = load(panel.row_terms + block.rows[first + key] * kWidth + lane) +
            load(panel.column_terms + block.columns[first + key] * kWidth + lane);
    });
  } else {
    sums.for_each([&](Vector& sum, int /*key*/, int64_t /*lane*/) HWY_ATTR { sum = zeros(); });
  }
  const int64_t head_size = block.head_size;
  const float* keys = block.keys + first * head_size;
  const float* queries = panel.queries;
  const float* end = keys + head_size;
  do {
    sums.add_outer_product(keys, head_size, queries);
    queries += kWidth;
  } while (++keys != end);
  if (block.has_bias) {
    sums.for_each([&](Vector& sum, int key, int64_t lane) HWY_ATTR { sum += load(scores + key * kWidth + lane); });
  }
  sums.for_each([&](Vector& sum, int key, int64_t lane) HWY_ATTR { store(sum, scores + key * kWidth + lane); });
  PLIANT_UNROLL for (int v = 0; v < kVectors; ++v) {
    Vector peak = load(peaks + v * kLanes);
    PLIANT_UNROLL for (int key = 0; key < kKeys; ++key) peak = hn::Max(peak, sums.at[key][v]);
    store(peak, peaks + v * kLanes);
  }
}

/// Turns scores into weights under the new peaks. `shrink` gets the factor by which all earlier weights change.
template <int kVectors>
HWY_NOINLINE void weigh_scores(const QueryPanel& panel, const KeyBlock& block, const float* new_peaks, float* shrink) {
  Vector peaks[kVectors];
  Vector totals[kVectors];
  PLIANT_UNROLL for (int v = 0; v < kVectors; ++v) {
    peaks[v] = load(new_peaks + v * kLanes);
    totals[v] = zeros();
  }
  float* scores = block.scores;
  for (int64_t key = block.count; key > 0; --key) {
    PLIANT_UNROLL for (int v = 0; v < kVectors; ++v, scores += kLanes) {
      const Vector weight = exp_flushed(load(scores) - peaks[v]);
      totals[v] += weight;
      store(weight, scores);
    }
  }
  PLIANT_UNROLL for (int v = 0; v < kVectors; ++v) {
    const Vector factor = exp_flushed(load(panel.peaks + v * kLanes) - peaks[v]);
    store(factor, shrink + v * kLanes);
    store(peaks[v], panel.peaks + v * kLanes);
    store(hn::MulAdd(load(panel.totals + v * kLanes), factor, totals[v]), panel.totals + v * kLanes);
  }
}

/// Adds the weighted values to kRows elements of the outputs.
template <int kRows, int kVectors>
HWY_NOINLINE void add_values(const QueryPanel& panel, const KeyBlock& block, int64_t first, const float* shrink) {
  constexpr int64_t kWidth = kVectors * kLanes;
  Sums<kRows, kVectors> sums;
  sums.for_each([&](Vector& sum, int /*row*/, int64_t /*lane*/) HWY_ATTR { sum = zeros(); });
  const int64_t value_size = block.value_size;
  const float* values = block.values + first;
  const float* weights = block.scores;
  const float* end = weights + block.count * kWidth;
  do {
    sums.add_outer_product(values, 1, weights);
    values += value_size;
  } while ((weights += kWidth) != end);
  float* outputs = panel.outputs + first * kWidth;
  sums.for_each([&](Vector& sum, int row, int64_t lane) HWY_ATTR {
    float* output = outputs + row * kWidth + lane;
    store(hn::MulAdd(load(output), load(shrink + lane), sum), output);
  });
}

void scale_rows(float* rows, int64_t count, int64_t width, int64_t lane, Vector factor) {
  for (int64_t row = 0; row < count; ++row) store(load(rows + row * width + lane) * factor, rows + row * width + lane);
}

}  // namespace

void start_attention(const QueryPanel& panel, int64_t head_size, int64_t value_size, float scale) {
  for (int64_t lane = 0; lane < panel.width; lane += kLanes) {
    scale_rows(panel.queries, head_size, panel.width, lane, splat(scale));
    // A finite start keeps a block that is wholly masked from giving infinity minus infinity.
    store(splat(std::numeric_limits<float>::lowest()), panel.peaks + lane);
    store(zeros(), panel.totals + lane);
  }
  for (int64_t k = 0; k < value_size * panel.width; k += kLanes) store(zeros(), panel.outputs + k);
}

void attend(const QueryPanel& panel, const KeyBlock& block, Lookahead& lookahead) {
  HWY_ALIGN float peaks[kPanelWidth];
  HWY_ALIGN float shrink[kPanelWidth];
  for (int64_t lane = 0; lane < panel.width; lane += kLanes) store(load(panel.peaks + lane), peaks + lane);
  with_constant<kTileVectors>(panel.width / kLanes, [&](auto vectors) HWY_ATTR {
    for_each_row_tile(block.count, [&](int64_t first, auto keys) HWY_ATTR {
      lookahead.take_turn();
      score_keys<keys(), vectors()>(panel, block, first, peaks);
    });
    weigh_scores<vectors()>(panel, block, peaks, shrink);
    for_each_row_tile(block.value_size, [&](int64_t first, auto rows) HWY_ATTR {
      lookahead.take_turn();
      add_values<rows(), vectors()>(panel, block, first, shrink);
    });
  });
}

void finish_attention(const QueryPanel& panel, int64_t value_size) {
  for (int64_t lane = 0; lane < panel.width; lane += kLanes) {
    scale_rows(panel.outputs, value_size, panel.width, lane, splat(1.0F) / load(panel.totals + lane));
  }
}

}  // namespace pliant::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pliant::cpu {

HWY_EXPORT(start_attention);
HWY_EXPORT(attend);
HWY_EXPORT(finish_attention);

void start_attention(const QueryPanel& panel, int64_t head_size, int64_t value_size, float scale) {
  HWY_DYNAMIC_DISPATCH(start_attention)(panel, head_size, value_size, scale);
}

void attend(const QueryPanel& panel, const KeyBlock& block, Lookahead& lookahead) {
  HWY_DYNAMIC_DISPATCH(attend)(panel, block, lookahead);
}

void finish_attention(const QueryPanel& panel, int64_t value_size) {
  HWY_DYNAMIC_DISPATCH(finish_attention)(panel, value_size);
}

}  // namespace pliant::cpu
#endif
