#include "cuda/plan_cases.h"

namespace pliant::testing {
namespace {

using enum DType;

Expr relu(const Expr& x) { return apply(Op::kMax, {x, real_expr(0)}); }

Expr biased_result(PlanMaker& m, const Dims& shape) {
  return result_expr(kF32) + m.load(m.constant(kF32, {shape.back().constant()}), {m.indices(shape).back()});
}

View transposed(View view) {
  std::swap(view.shape.end()[-1], view.shape.end()[-2]);
  std::swap(view.strides.end()[-1], view.strides.end()[-2]);
  return view;
}

MatMul linear(PlanMaker& m, DType input, DType weights, Dim rows, int64_t depth, int64_t columns) {
  return {m.plan.dense_view(m.input(input, {rows, depth})),
          transposed(m.plan.dense_view(m.constant(weights, {columns, depth}, 0.1F)))};
}

void linear_with_residual(PlanMaker& m, DType type) {
  const Dims shape = {m.symbol(0), 64};
  const Expr sum = biased_result(m, shape) + m.load(m.input(type, shape), m.indices(shape));
  m.step(shape, {m.store(type, shape, relu(sum))}, linear(m, type, type, shape[0], 264, 64));
}

// Mixed types, columns that are no multiple of 8, and a store that is scattered.
void ragged_linear(PlanMaker& m) {
  const Dims shape = {m.symbol(0), 21};
  const Dims i = m.indices(shape);
  const Expr value = apply(Op::kSigmoid, {biased_result(m, shape)});
  m.step(shape, {{m.load(m.output(kF32, {21, shape[0]}), {i[1], i[0]}), value}},
         linear(m, kF32, kF16, shape[0], 37, 21));
}

// Heads lie between the rows and the depth, so the two batch axes do not merge.
void heads(PlanMaker& m, DType type) {
  const Dim tokens = m.symbol(0), depth = m.symbol(1);
  const auto split = [&] {
    return View{
        m.input(type, {2, tokens, 3, depth}), 0, {2, 3, tokens, depth}, {tokens * depth * 3, depth, depth * 3, 1}};
  };
  const Dims shape = {2, 3, tokens, tokens};
  m.step(shape, {m.store(type, shape, result_expr(compute_type(type)) * 0.5)}, MatMul{split(), transposed(split())});
}

void both_transposed_otherwise(PlanMaker& m) {
  const Dims shape = {4, 24, 40};
  const MatMul product{transposed(m.plan.dense_view(m.input(kF16, {4, m.symbol(0), 24}))),
                       m.plan.dense_view(m.input(kF16, {4, m.symbol(0), 40}))};
  m.step(shape, {m.store(kF32, shape, result_expr(kF32))}, product);
}

struct ConvCase {
  DType type = kF16;
  int64_t inputs = 16, outputs = 24, groups = 1;
  int64_t stride = 1, dilation = 1, pad_before = 1, pad_after = 1;
  size_t axes = 2;
};

void conv(PlanMaker& m, const ConvCase& c) {
  const Dim size = m.symbol(0);
  const auto with_ends = [&](Dim first, Dim middle, Dim last) {
    Dims shape(c.axes + 2, middle);
    shape.front() = first;
    shape.back() = last;
    return shape;
  };
  Shape filter(c.axes + 2, 3);
  filter.front() = c.outputs;
  filter.back() = c.inputs / c.groups;
  const Dims shape =
      with_ends(2, floor_div(size + c.pad_before + c.pad_after - 2 * c.dilation - 1, c.stride) + 1, c.outputs);
  const Conv primitive{m.plan.dense_view(m.input(c.type, with_ends(2, size, c.inputs))),
                       m.plan.dense_view(m.constant(c.type, filter, 0.1F)),
                       std::vector(c.axes, c.stride),
                       std::vector(c.axes, c.dilation),
                       Dims(c.axes, c.pad_before),
                       Dims(c.axes, c.pad_after),
                       c.groups};
  const Expr sum = biased_result(m, shape) + m.load(m.input(c.type, shape), m.indices(shape));
  m.step(shape, {m.store(c.type, shape, relu(sum))}, primitive);
}

PlanCase conv_case(const char* name, const ConvCase& sizes) {
  return {name, [sizes](PlanMaker& m) { conv(m, sizes); }, {{7}, {10}}};
}

}  // namespace

std::vector<PlanCase> product_cases() {
  return {{"Linear16", [](PlanMaker& m) { linear_with_residual(m, kF16); }, {{1}, {300}, {2000}}},
          {"DeepLinear",
           [](PlanMaker& m) {
             m.step({9, 44}, {m.store(kF16, {9, 44}, result_expr(kF32))}, linear(m, kF16, kF16, 9, 2568, 44));
           }},
          {"Linear32", [](PlanMaker& m) { linear_with_residual(m, kF32); }, {{70}}},
          {"HalvesBySingles",
           [](PlanMaker& m) {
             m.step({20, 33}, {m.store(kF32, {20, 33}, result_expr(kF32))}, linear(m, kF16, kF32, 20, 44, 33));
           }},
          {"RaggedLinear", ragged_linear, {{45}}},
          {"Heads16", [](PlanMaker& m) { heads(m, kF16); }, {{16, 32}, {9, 5}, {8, 0}}},
          {"Heads64", [](PlanMaker& m) { heads(m, kF64); }, {{9, 8}}},
          {"BothTransposedOtherwise", both_transposed_otherwise, {{1100}}},
          conv_case("Conv16", {}),
          conv_case("Conv32", {.type = kF32, .inputs = 3, .outputs = 5, .stride = 2}),
          conv_case("UnevenPadding", {.stride = 2, .pad_before = 0}),
          conv_case("GroupedAndDilated", {.groups = 4, .dilation = 2}),
          conv_case("Depthwise", {.outputs = 16, .groups = 16}),
          conv_case("ThreeAxes", {.inputs = 4, .outputs = 8, .axes = 3})};
}

}  // namespace pliant::testing
