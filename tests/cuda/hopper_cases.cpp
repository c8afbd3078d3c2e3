#include "cuda/hopper_cases.h"

#include "cuda/plan_cases.h"

namespace pliant::testing {

using enum DType;

Plan LayerCase::make() const {
  PlanMaker m;
  const auto output = [&](size_t i) {
    return (size[i] + pad_before[i] + pad_after[i] - (filter[i] - 1) * dilation[i] - 1) / stride[i] + 1;
  };
  Dims shape = {images, output(0), output(1), columns};
  Primitive primitive;
  if (size == Pair{1, 1}) {
    shape = {images, columns};
    primitive = MatMul{m.plan.dense_view(m.input(input, {images, channels})),
                       m.plan.dense_view(m.constant(weights, {channels, columns}, 0.1F))};
  } else {
    primitive = Conv{m.plan.dense_view(m.input(input, {images, size[0], size[1], channels})),
                     m.plan.dense_view(m.constant(weights, {columns, filter[0], filter[1], channels / groups}, 0.1F)),
                     {stride[0], stride[1]},
                     {dilation[0], dilation[1]},
                     {pad_before[0], pad_before[1]},
                     {pad_after[0], pad_after[1]},
                     groups};
  }
  const Dims at = m.indices(shape);
  const Expr sum =
      result_expr(kF32) + m.load(m.constant(kF32, {columns}), {at.back()}) + m.load(m.input(kF16, shape), at);
  m.step(shape, {m.store(kF16, shape, apply(Op::kMax, {sum, real_expr(0)}))}, primitive);
  if (before_norm) {
    const Dims row = {columns};
    const Expr total = apply(Op::kReduceSum, {m.load(m.constant(kF32, {columns}), m.indices(row))});
    m.step(row, {{m.load(m.plan.add_temporary(kF32, row), m.indices(row)), total}});
  }
  return std::move(m.plan);
}

std::vector<LayerCase> tiled_layers() {
  return {
      {"Product", 333, {1, 1}, 520, 200},
      {.name = "ProductBeforeNorm", .images = 333, .channels = 520, .columns = 200, .before_norm = true},
      {"ShallowProduct", 2500, {1, 1}, 40, 32},
      {"Padded", 3, {17, 13}, 72, 40, {3, 3}, {1, 1}, {1, 1}, {1, 1}},
      {"Deep", 2, {5, 4}, 456, 40, {3, 3}, {1, 1}, {1, 1}, {1, 1}},
      {"Strided", 2, {21, 18}, 72, 40, {3, 3}, {2, 2}, {0, 1}, {1, 1}},
      {"StridedPointwise", 2, {15, 14}, 136, 264, {1, 1}, {2, 2}},
      {"Lopsided", 2, {11, 19}, 40, 40, {2, 5}, {1, 1}, {3, 1}, {0, 4}, {2, 1}},
      {"PaddedBeyondTheFilter", 2, {6, 7}, 40, 40, {2, 2}, {1, 1}, {2, 3}, {3, 2}, {1, 2}},
      {"StridedDownwards", 2, {12, 9}, 40, 40, {3, 3}, {2, 1}},
      {"FewChannels", 2, {23, 19}, 24, 72, {3, 3}, {1, 1}, {1, 1}, {1, 1}},
  };
}

std::vector<LayerCase> special_layers() {
  const std::vector<std::string> gemm = {"pliant_gemm"}, gathered = {"pliant_gather_windows", "pliant_gemm"},
                                 stem = {"pliant_stem"}, depthwise = {"pliant_depthwise"};
  const LayerCase::Pair one = {1, 1}, two = {2, 2}, three = {3, 3};
  return {
      {"RaggedColumns", 70, one, 64, 255},
      {"OneRow", 1, one, 1024, 10},
      {"UnalignedRows", 50, one, 37, 24, one, one, {}, {}, one, 1, kF16, gathered},
      {"WideInput", 50, one, 64, 24, one, one, {}, {}, one, 1, kF32, gathered},
      {"Patches", 2, {33, 48}, 3, 40, {16, 16}, {16, 16}, {}, {}, one, 1, kF32, gathered},
      {"UnalignedPixels", 2, {9, 8}, 12, 24, three, one, one, one, two, 1, kF16, gathered},
      {"LargeStem", 2, {45, 51}, 3, 64, {7, 7}, two, three, three, one, 1, kF32, stem},
      {"GreyStem", 2, {19, 35}, 1, 24, three, one, one, one, one, 1, kF16, stem},
      {"WideStem", 1, {22, 70}, 4, 96, {4, 4}, {4, 4}, {}, {}, one, 1, kF16, stem},
      {"Groups", 2, {9, 7}, 96, 96, one, one, {}, {}, one, 3, kF16, gemm},
      {"MergedGroups", 2, {9, 7}, 72, 144, three, one, one, one, one, 18, kF16, gemm},
      {"AllGroupsMerged", 2, {9, 7}, 16, 12, three, two, one, one, one, 4, kF16, gemm},
      {"BFloats", 2, {9, 7}, 72, 40, three, one, one, one, one, 1, kBF16, gemm, false, kBF16},
      {"UnalignedBFloats", 50, one, 37, 24, one, one, {}, {}, one, 1, kBF16, gathered, false, kBF16},
      {"BFloatStem", 2, {19, 35}, 3, 24, three, one, one, one, one, 1, kBF16, stem, false, kBF16},
      {"BFloatDepthwise", 1, {9, 20}, 24, 24, three, one, one, one, one, 24, kBF16, depthwise, false, kBF16},
      {"Depthwise", 2, {61, 59}, 120, 120, three, one, one, one, one, 120, kF16, depthwise},
      {"StridedDepthwise", 2, {91, 93}, 120, 120, {5, 3}, two, {2, 0}, one, one, 120, kF16, depthwise},
      {"DilatedDepthwise", 1, {9, 20}, 24, 24, {7, 7}, one, {6, 6}, {6, 6}, two, 24, kF32, depthwise},
  };
}

}  // namespace pliant::testing
