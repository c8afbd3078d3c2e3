#include "cuda/attention_cases.h"

#include <cmath>

#include "cuda/plan_cases.h"

namespace pliant::testing {

Plan AttentionCase::make() const {
  PlanMaker maker;
  const int64_t area = grid_height * grid_width;
  const Dim query_count = area > 0 ? Dim(area) : varying ? maker.symbol(0) : Dim(queries);
  const Dim key_count = area > 0 ? Dim(area) : varying ? maker.symbol(1) : Dim(keys);
  const int64_t columns = value_size > 0 ? value_size : head_size;
  const auto view = [&](BufferId buffer, int64_t offset, Dim tokens, int64_t size, int64_t row, bool shared) {
    return View{buffer, offset, {batch, heads, tokens, size}, {shared ? Dim() : tokens * row, size, row, 1}};
  };
  const auto own_input = [&](Dim tokens, int64_t size, bool shared) {
    return view(maker.input(type, {shared ? 1 : batch, tokens, heads, size}), 0, tokens, size, heads * size, shared);
  };

  Attention attention;
  if (query_count == key_count && !shared_keys) {
    const int64_t row = heads * (2 * head_size + columns);
    const BufferId fused = maker.input(type, {batch, query_count, row});
    attention.q = view(fused, 0, query_count, head_size, row, false);
    attention.k = view(fused, heads * head_size, key_count, head_size, row, false);
    attention.v = view(fused, 2 * heads * head_size, key_count, columns, row, false);
  } else {
    attention.q = own_input(query_count, head_size, false);
    attention.k = own_input(key_count, head_size, shared_keys);
    attention.v = own_input(key_count, columns, shared_keys);
  }
  const float deviation = 1 / std::sqrt(static_cast<float>(head_size));
  attention.scale = scale * deviation;
  if (bias_type) {
    const Dim matrix = query_count * key_count;
    attention.bias = View{maker.input(*bias_type, {heads, query_count, key_count}),
                          0,
                          {batch, heads, query_count, key_count},
                          bias_transposed ? Dims{0, matrix, 1, query_count} : Dims{0, matrix, key_count, 1}};
  }
  if (area > 0) {
    attention.positions = {grid_height, grid_width, maker.constant(type, {2 * grid_height - 1, head_size}, deviation),
                           maker.constant(type, {2 * grid_width - 1, head_size}, deviation)};
  }

  const Dims shape{batch, heads, query_count, columns};
  const Dims at = maker.indices(shape);
  const BufferId out = maker.output(output_type.value_or(type), {batch, query_count, heads, columns});
  maker.step(shape, {{maker.load(out, {at[0], at[2], at[1], at[3]}), result_expr(compute_type(type))}}, attention);
  verify(maker.plan);
  return std::move(maker.plan);
}

std::vector<int64_t> AttentionCase::symbols() const {
  return varying ? std::vector{queries, keys} : std::vector<int64_t>{};
}

std::ostream& operator<<(std::ostream& stream, const AttentionCase& entry) { return stream << entry.name; }

std::vector<AttentionCase> small_attention_cases() {
  constexpr DType kF16 = DType::kF16;
  constexpr DType kF32 = DType::kF32;
  // clang-format off
  return {
      {.name = "RaggedTiles", .batch = 2, .heads = 2, .queries = 130, .keys = 301, .shared_keys = true, .varying = true},
      {.name = "SharpScores", .heads = 2, .queries = 70, .keys = 333, .head_size = 80, .value_size = 40, .scale = 12},
      {.name = "WidestHeads", .queries = 65, .keys = 140, .head_size = 128},
      {.name = "PaddedGrid", .heads = 2, .grid_height = 13, .grid_width = 11, .scale = 16},
      {.name = "GridOfHeads14", .batch = 2, .heads = 3, .head_size = 14, .grid_height = 9, .grid_width = 14},
      {.name = "GridOfHeads33", .heads = 3, .head_size = 33, .grid_height = 5, .grid_width = 37, .scale = 12},
      {.name = "OnePosition", .heads = 3, .head_size = 12, .grid_height = 1, .grid_width = 1},
      {.name = "FewQueries", .batch = 2, .heads = 4, .queries = 7, .keys = 1001, .head_size = 16, .scale = 12},
      {.name = "FewKeys", .batch = 2, .heads = 2, .queries = 203, .keys = 7, .head_size = 25},
      {.name = "OneMaskedTile", .batch = 3, .heads = 3, .queries = 49, .keys = 49, .head_size = 32, .bias_type = kF32},
      {.name = "FewKeysWithMask", .heads = 2, .queries = 140, .keys = 5, .head_size = 16, .bias_type = kF16},
      {.name = "HalfMask", .batch = 2, .heads = 2, .queries = 50, .keys = 201, .head_size = 32, .bias_type = kF16},
      {.name = "FloatMaskOverSplitKeys", .heads = 2, .queries = 9, .keys = 500, .head_size = 20, .bias_type = kF32, .bias_transposed = true},
      {.name = "FloatsWithGridAndMask", .heads = 2, .head_size = 33, .grid_height = 7, .grid_width = 10, .type = kF32, .bias_type = kF32},
      {.name = "WideFloatsOverSplitKeys", .heads = 2, .queries = 35, .keys = 450, .head_size = 150, .value_size = 70, .type = kF32},
      {.name = "MixedTypes", .queries = 20, .keys = 70, .head_size = 5, .type = DType::kBF16, .output_type = kF16},
      {.name = "SharpBFloats", .heads = 2, .queries = 70, .keys = 333, .head_size = 80, .type = DType::kBF16, .scale = 40},
      {.name = "GridOfBFloats", .heads = 3, .head_size = 33, .grid_height = 5, .grid_width = 37, .type = DType::kBF16},
      {.name = "MaskedBFloatsOverSplitKeys", .heads = 2, .queries = 9, .keys = 500, .head_size = 20, .type = DType::kBF16, .bias_type = kF32},
      {.name = "NegativeScale", .queries = 20, .keys = 70, .head_size = 8, .scale = -1},
      {.name = "NoKeys", .heads = 2, .queries = 3, .keys = 0, .head_size = 8, .varying = true},
  };
  // clang-format on
}

std::vector<AttentionCase> large_attention_cases() {
  return {
      {.name = "ManyWindows", .batch = 27, .heads = 11, .grid_height = 14, .grid_width = 14},
      {.name = "ManyShortSequences", .batch = 61, .heads = 5, .queries = 150, .keys = 77},
      {.name = "ManyWideWindows", .batch = 9, .heads = 16, .head_size = 80, .grid_height = 14, .grid_width = 14},
      {.name = "LargeGrid", .heads = 12, .grid_height = 64, .grid_width = 64, .scale = 8},
      {.name = "LargeGridOfHeads14", .heads = 12, .head_size = 14, .grid_height = 64, .grid_width = 64, .scale = 8},
      {.name = "ManyWindowsOfHeads14", .batch = 25, .heads = 12, .head_size = 14, .grid_height = 14, .grid_width = 14},
      {.name = "ManyWindowsOfHeads33", .batch = 11, .heads = 12, .head_size = 33, .grid_height = 14, .grid_width = 14},
      {.name = "BFloatWindows", .batch = 27, .heads = 11, .grid_height = 14, .grid_width = 14, .type = DType::kBF16},
      {.name = "LongSequences", .batch = 3, .heads = 8, .queries = 2001, .keys = 1500, .head_size = 32, .scale = 12},
  };
}

}  // namespace pliant::testing
