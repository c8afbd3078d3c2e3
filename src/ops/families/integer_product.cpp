#include "ops/compose.h"
#include "ops/families/convolution.h"
#include "ops/families/product.h"
#include "ops/families/quantise.h"
#include "ops/invoke.h"
#include "ops/math.h"
#include "ops/registry.h"
#include "shape/index_map.h"

// Products of 8-bit integers, exact to the last bit.
namespace pliant {
namespace {

using namespace math;

/// Less its zero point, an operand lies within +-255, which even bf16 holds. This many products of two sum to less than
/// 2^24, so fp32 adds them without rounding, in any order. The kernels for reals can then do the work.
constexpr int64_t kExactTerms = 256;

/// As `matmul`, for operands within +-255.
Value exact_matmul(Tracer& tracer, const Value& a, const Value& b) {
  const Dim inner = a.shape.back();
  const Dim chunks = max(ceil_div(inner, kExactTerms), 1);
  const Dim length = chunks == 1 ? inner : ceil_div(inner, chunks * 8) * 8;
  const Dims rows = slice_of(a.shape, 0, a.rank() - 1);
  const Value left = b.rank() == 2 ? reshape(tracer, a, {product(rows), inner}) : a;
  const Dims front = chunks == 1 ? Dims{} : Dims{chunks};
  const auto chunked = [&](const Value& x, size_t axis) {
    Dims shape = x.shape;
    shape[axis] = length;
    return tracer.map(DType::kF32, joined(front, shape), [&](const Dims& i) {
      Dims source = slice_of(i, front.size(), i.size());
      if (!front.empty()) source[axis] = source[axis] + i[0] * length;
      return cast(x.at(source, chunks * length == inner ? 1 : less(source[axis], inner)), DType::kF32);
    });
  };
  const Dims shape = joined(slice_of(left.shape, 0, left.rank() - 1), {b.shape.back()});
  // Stored as integers at once, so that no plan can round them.
  Value sums = tracer.primitive(
      DType::kI32, joined(front, shape), {chunked(left, left.rank() - 1), chunked(b, b.rank() - 2)},
      [](const std::vector<View>& views) {
        return MatMul{views[0], views[1]};
      },
      [](const Expr& sum, const Dims&) { return as_integer(sum); });
  if (!front.empty()) {
    sums = combine_taps(tracer, DType::kI32, shape, front, Op::kReduceSum,
                        [&](const Dims& i, const Dims& chunk) { return sums.at(joined(chunk, i)); });
  }
  return reshape(tracer, sums, joined(rows, {b.shape.back()}));
}

/// Input `i`, shaped to broadcast against `x`: it has one element, one for each place on `axis`, or is so already.
Value along(OpContext& op, size_t i, const Value& x, size_t axis) {
  const Value& given = op.input(i);
  if (product(given.shape) == 1) return reshape(op.tracer, given, {});
  if (given.rank() != 1) return given;
  op.tracer.require_equal(x.size(axis), given.size(0),
                          fmt::format("needs scales and zero points that fit axis {}", axis));
  return reshape(op.tracer, given, joined(given.shape, Dims(x.rank() - 1 - axis, 1)));
}

/// Input `i` less the zero point that is input `zero`.
Value centred(OpContext& op, size_t i, size_t zero, size_t axis) {
  const Value& x = op.input(i);
  if (x.type != DType::kU8 && x.type != DType::kI8) fail("'{}' must be uint8 or int8, not {}", x.name, name_of(x.type));
  std::vector<Value> operands{x};
  if (op.has_input(zero)) {
    expect_same_type(x, op.input(zero));
    operands.push_back(along(op, zero, x, axis));
  }
  const Dims shape = op.tracer.broadcast_shape(operands);
  Value result = op.tracer.map(DType::kI32, shape, [&](const Dims& at) {
    return x.broadcast_at(at, shape) - (operands.size() > 1 ? operands[1].broadcast_at(at, shape) : integer_expr(0));
  });
  result.name = x.name;
  return result;
}

/// Where each operand and its zero point are among a node's inputs. A scale lies between the two.
struct Places {
  size_t a;
  size_t a_zero;
  size_t b;
  size_t b_zero;
};
constexpr Places kIntegerPlaces{0, 2, 1, 3};
constexpr Places kQLinearPlaces{0, 2, 3, 5};

size_t row_axis(const Value& x) { return std::max<size_t>(x.rank(), 2) - 2; }

Value integer_matmul(OpContext& op, const Places& at) {
  return broadcast_matmul(op.tracer, centred(op, at.a, at.a_zero, row_axis(op.input(at.a, 1))),
                          centred(op, at.b, at.b_zero, op.input(at.b, 1).rank() - 1), exact_matmul);
}

/// Each window becomes a row of a matrix. A convolution's own kernels may take short cuts that round.
Value integer_convolution(OpContext& op, const Places& at) {
  Tracer& tracer = op.tracer;
  const Convolution conv(op, op.input(at.a), op.input(at.b));
  const Value x = centred(op, at.a, at.a_zero, 1);
  const Value weights = centred(op, at.b, at.b_zero, 0);
  const auto pixel = [&](Dim picture, Dim channel, const Dims& place, const Dims& tap) {
    Dims source{picture, channel};
    Dim inside = 1;
    for (size_t axis = 0; axis < tap.size(); ++axis) {
      source.push_back(conv.window.position(axis, place[axis], tap[axis]));
      inside = both(inside, both(less_equal(0, source.back()), less(source.back(), x.shape[axis + 2])));
    }
    return x.at(source, inside);
  };
  if (conv.inputs_each > 1) {
    return conv.multiply_windows(tracer, weights, pixel, exact_matmul);
  }
  return combine_taps(tracer, DType::kI32, conv.shape, conv.kernel(), Op::kReduceSum,
                      [&](const Dims& i, const Dims& tap) {
                        return pixel(i[0], floor_div(i[1], conv.outputs_each), slice_of(i, 2, i.size()), tap) *
                               weights.at(joined({i[1], 0}, tap));
                      });
}

/// What one step of a sum is worth, as the product of the operands' scales.
Value scale_of_sums(OpContext& op, const Value& sums, size_t a_axis, size_t b_axis) {
  expect_real(op.input(1));
  return invoke(op, "Mul", {along(op, 1, sums, a_axis), along(op, 4, sums, b_axis)});
}

/// The result's scale is input `i`, and its zero point the next.
Value requantised(OpContext& op, const Value& sums, const Value& unit, size_t i) {
  const Value& zero_point = integer_input(op, i + 1);
  if (size_of(zero_point.type) > 1) fail("it cannot quantise to {}", name_of(zero_point.type));
  const Value scale = along(op, i, sums, row_axis(sums));
  const Value zero = along(op, i + 1, sums, row_axis(sums));
  const Dims shape = op.tracer.broadcast_shape({sums, unit, scale, zero});
  return op.tracer.map(zero.type, shape, [&](const Dims& at) {
    const Expr factor =
        narrow(narrow(unit.broadcast_at(at, shape), unit.type) / scale.broadcast_at(at, shape), unit.type);
    return quantised(cast(sums.broadcast_at(at, shape), factor->type) * factor, zero.broadcast_at(at, shape),
                     zero.type);
  });
}

Outputs qlinear_matmul(OpContext& op) {
  Value sums = integer_matmul(op, kQLinearPlaces);
  const Dims shape = sums.shape;
  if (shape.empty()) sums = reshape(op.tracer, sums, {1});
  return {
      reshape(op.tracer, requantised(op, sums, scale_of_sums(op, sums, row_axis(sums), sums.rank() - 1), 6), shape)};
}

Outputs qlinear_convolution(OpContext& op) {
  Value sums = integer_convolution(op, kQLinearPlaces);
  if (op.has_input(8)) sums = invoke(op, "Add", {sums, along(op, 8, sums, 1)});
  if (product(op.input(1).shape) != 1) fail("it needs one scale for its whole input");
  return {requantised(op, sums, scale_of_sums(op, sums, 1, 1), 6)};
}

/// ONNX Runtime's quantised Gemm. With no scale for its result, that stays real.
Outputs quantised_gemm(OpContext& op) {
  const auto operand = [&](size_t i, const char* transposed, size_t outer_axis) {
    input_of_rank(op, i, 2);
    if (op.integer(transposed, 0) == 0) return centred(op, i, i + 2, outer_axis);
    return swap_last_axes(op.tracer, centred(op, i, i + 2, 1 - outer_axis));
  };
  Value sums = broadcast_matmul(op.tracer, operand(0, "transA", 0), operand(3, "transB", 1), exact_matmul);
  if (op.has_input(6)) sums = invoke(op, "Add", {sums, op.input(6)});
  const Value alpha = op.tracer.constant(Tensor::of<float>({}, {op.real("alpha", 1)}));
  const Value unit = invoke(op, "Mul", {scale_of_sums(op, sums, 0, 1), alpha});
  if (op.has_input(7)) return {requantised(op, sums, unit, 7)};
  return {invoke(op, "Mul", {invoke(op, "CastLike", {sums, unit}), unit})};
}

}  // namespace

void add_integer_product_operators(Registry& registry) {
  registry["MatMulInteger"] = [](OpContext& op) { return Outputs{integer_matmul(op, kIntegerPlaces)}; };
  registry["ConvInteger"] = [](OpContext& op) { return Outputs{integer_convolution(op, kIntegerPlaces)}; };
  registry["QLinearMatMul"] = qlinear_matmul;
  registry["QLinearConv"] = qlinear_convolution;
  registry["com.microsoft::QGemm"] = quantised_gemm;
}

}  // namespace pliant
