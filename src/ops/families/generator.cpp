#include <algorithm>

#include "ops/compose.h"
#include "ops/registry.h"
#include "plan/scalar.h"
#include "shape/real.h"

// Operators that make a tensor out of sizes.
namespace pliant {
namespace {

Outputs shape(OpContext& op) {
  const Value& x = op.input(0);
  const auto rank = static_cast<int64_t>(x.rank());
  const auto bound = [&](const char* name, int64_t fallback) {
    const int64_t given = op.integer(name, fallback);
    return static_cast<size_t>(std::clamp<int64_t>(given < 0 ? given + rank : given, 0, rank));
  };
  const size_t start = bound("start", 0);
  const Dims sizes = slice_of(x.shape, start, std::max(start, bound("end", rank)));
  return {op.tracer.known(DType::kI64, {static_cast<int64_t>(sizes.size())}, sizes)};
}

Outputs constant_of_shape(OpContext& op) {
  const Tensor value = op.has("value") ? op.attribute<Tensor>("value") : Tensor::of<float>({1}, {0});
  if (value.count() != 1) fail("its value has {} elements, not 1", value.count());
  for (const Dim size : op.sizes(0))
    op.tracer.require_at_least(op.input(0).operand(size), {0}, "makes a tensor whose sizes cannot be negative");
  const Expr element = constant_expr(compute_type(value.type()), read_scalar(value.type(), value.data(), 0));
  return {op.tracer.map(value.type(), op.sizes(0), [&](const Dims&) { return Expr(element); })};
}

Outputs range(OpContext& op) {
  const DType type = op.input(0).type;
  Dims bounds;
  for (size_t i = 0; i < 3; ++i) {
    expect_same_type(op.input(0), op.input(i));
    if (op.elements(i).size() != 1) fail("'{}' must be one number", op.input(i).name);
    bounds.push_back(op.elements(i)[0]);
  }
  const Expr start = element_expr(bounds[0], type);
  const Expr step = element_expr(bounds[2], type);
  op.tracer.require(to_element(cast(step, DType::kBool)).value(), Rule::kOther, "counts in steps that cannot be 0", {});
  Dim count;
  if (is_float(type)) {
    const Dim span = to_element(element_expr(bounds[1], type) - start).value();
    count = real(RealOp::kToInteger, real(RealOp::kCeil, real(RealOp::kDiv, span, bounds[2])));
  } else {
    count = ceil_div(bounds[1] - bounds[0], bounds[2]);
  }
  return {op.tracer.map(type, {op.tracer.is_positive(count) ? count : max(count, 0)},
                        [&](const Dims& i) { return start + cast(dim_expr(i[0]), start->type) * step; })};
}

Outputs eye_like(OpContext& op) {
  const Value& x = op.input(0, 2);
  const DType type = op.has("dtype") ? onnx_type(op.integer("dtype", 0)) : x.type;
  return {op.tracer.map(type, x.shape, [&](const Dims& i) {
    return cast(condition_expr(equal(i[1] - i[0], op.integer("k", 0))), compute_type(type));
  })};
}

}  // namespace

void add_generator_operators(Registry& registry) {
  registry["Shape"] = shape;
  registry["Size"] = [](OpContext& op) {
    return Outputs{op.tracer.known(DType::kI64, {}, {product(op.input(0).shape)})};
  };
  registry["ConstantOfShape"] = constant_of_shape;
  registry["Range"] = range;
  registry["EyeLike"] = eye_like;
}

}  // namespace pliant
