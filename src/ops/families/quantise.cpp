#include "ops/families/quantise.h"

#include <cmath>

#include "ops/compose.h"
#include "ops/invoke.h"
#include "ops/math.h"
#include "ops/registry.h"

namespace pliant {
namespace {

using namespace math;

bool is_single(const Value& value) { return product(value.shape) == 1; }

/// Says which scale and zero point each element of a tensor has: all the same one, one along an axis, or one a block.
class Granularity {
 public:
  explicit Granularity(OpContext& op) : op_(op), block_(op.integer("block_size", 0)) {
    const Value& x = op.input(0);
    expect_real(op.input(1));
    if (block_ < 0) fail("its block_size is {}", block_);
    for (size_t input = 1; input <= 2; ++input) {
      if (!op.has_input(input) || is_single(op.input(input))) continue;
      axis_ = op.axis(1, x.rank());
      const Value& given = input_of_rank(op, input, block_ > 0 ? x.rank() : 1);
      for (size_t k = 0; k < given.rank(); ++k) {
        const size_t axis = block_ > 0 ? k : axis_;
        const Operand wanted = block_ > 0 && axis == axis_ ? x.operand(ceil_div(x.shape[axis], block_)) : x.size(axis);
        op.tracer.require_equal(wanted, given.size(k),
                                fmt::format("needs scales and zero points that fit axis {}", axis));
      }
    }
  }

  Expr scale(const Dims& i) const { return at(op_.input(1), i); }
  Expr zero_point(const Dims& i) const { return op_.has_input(2) ? at(op_.input(2), i) : integer_expr(0); }

 private:
  Expr at(const Value& given, Dims i) const {
    if (is_single(given)) return given.at(Dims(given.rank(), 0));
    if (block_ == 0) return given.at({i[axis_]});
    i[axis_] = floor_div(i[axis_], block_);
    return given.at(i);
  }

  const OpContext& op_;
  int64_t block_;
  size_t axis_ = 0;
};

DType type_attribute(const OpContext& op, const char* name, DType fallback) {
  return op.integer(name, 0) != 0 ? onnx_type(op.integer(name, 0)) : fallback;
}

Outputs quantize(OpContext& op) {
  const Value& x = op.input(0);
  const Granularity parameters(op);
  const DType type = op.has_input(2) ? op.input(2).type : type_attribute(op, "output_dtype", DType::kU8);
  if (compute_type(type) != DType::kI64 || size_of(type) > 2) fail("it cannot quantise to {}", name_of(type));
  const DType precision = type_attribute(op, "precision", op.input(1).type);
  if (!is_float(precision)) fail("it cannot divide in {}", name_of(precision));
  const auto rounded = [&](const Expr& value) { return narrow(cast(value, compute_type(precision)), precision); };
  return {op.tracer.map(type, x.shape, [&](const Dims& i) {
    return quantised(rounded(rounded(x.at(i)) / rounded(parameters.scale(i))), parameters.zero_point(i), type);
  })};
}

Outputs dequantize(OpContext& op) {
  const Value& x = integer_input(op, 0);
  if (op.has_input(2)) expect_same_type(x, op.input(2));
  const Granularity parameters(op);
  const DType type = type_attribute(op, "output_dtype", op.input(1).type);
  if (!is_float(type)) fail("it cannot dequantise to {}", name_of(type));
  return {op.tracer.map(type, x.shape, [&](const Dims& i) {
    return cast(x.at(i) - parameters.zero_point(i), compute_type(type)) * cast(parameters.scale(i), compute_type(type));
  })};
}

Outputs dynamic_quantize(OpContext& op) {
  Tracer& tracer = op.tracer;
  const Value& x = op.input(0);
  if (x.type != DType::kF32) fail("'{}' must be float32, not {}", x.name, name_of(x.type));
  // Along the last axis first, so that rows share the work.
  const auto extreme = [&](Op reduction) {
    const Value rows = x.rank() > 1 ? reduce_rows(tracer, x, reduction) : x;
    return reduce_rows(tracer, reshape(tracer, rows, {product(rows.shape)}), reduction).at({});
  };
  const Expr low = smaller(extreme(Op::kReduceMin), real_expr(0));
  const Expr high = larger(extreme(Op::kReduceMax), real_expr(0));
  const Value scale = tracer.map(DType::kF32, {}, [&](const Dims&) {
    return select(is_equal(low, high), real_expr(1), (high - low) / real_expr(255));
  });
  const Value zero_point = tracer.map(DType::kU8, {}, [&](const Dims&) {
    return quantised(call(Op::kNeg, low) / scale.at({}), integer_expr(0), DType::kU8);
  });
  return {invoke(op, "QuantizeLinear", {x, scale, zero_point}), scale, zero_point};
}

// ONNX Runtime's quantiser also writes operators of its own. Each takes its operands as an integer tensor, a scale and
// a zero point, and is ONNX's operator of that name between a DequantizeLinear and a QuantizeLinear.

std::optional<Value> optional_input(const OpContext& op, size_t i) {
  return op.has_input(i) ? std::optional(op.input(i)) : std::nullopt;
}

/// `operands` has where each operand starts among the inputs, and `result` where the result's scale is.
Outputs between_quantisers(OpContext& op, const std::string& name, const std::vector<size_t>& operands, size_t result) {
  std::vector<std::optional<Value>> reals;
  reals.reserve(operands.size());
  for (const size_t i : operands) {
    reals.emplace_back(invoke(op, "DequantizeLinear", {op.input(i), op.input(i + 1), optional_input(op, i + 2)}));
  }
  if (op.integer("channels_last", 0) != 0) fail_unsupported("channels_last");
  if (op.integer("opset", kNewestOpset) < 13 && op.axis(-1, reals.front()->rank()) + 1 != reals.front()->rank()) {
    fail_unsupported("a softmax over several axes");
  }
  const DType type = op.input(operands.front()).type;
  const Value zero_point = op.has_input(result + 1) ? op.input(result + 1) : op.tracer.known(type, {}, {0});
  return {invoke(op, "QuantizeLinear", {invoke(op, name, reals, op.node.attributes), op.input(result), zero_point})};
}

Outputs quantised_concat(OpContext& op) {
  std::vector<size_t> operands{2};
  while (operands.back() + 3 < op.node.inputs.size()) operands.push_back(operands.back() + 3);
  return between_quantisers(op, "Concat", operands, 0);
}

}  // namespace

Expr quantised(const Expr& steps, const Expr& zero_point, DType type) {
  const double count = std::ldexp(1.0, static_cast<int>(8 * size_of(type)));
  const double low = type == DType::kI8 || type == DType::kI16 || type == DType::kI32 ? -count / 2 : 0;
  return as_integer(clamp(call(Op::kRoundEven, steps) + cast(zero_point, steps->type), low, low + count - 1));
}

void add_quantise_operators(Registry& registry) {
  registry["QuantizeLinear"] = registry["com.microsoft::QuantizeLinear"] = quantize;
  registry["DequantizeLinear"] = registry["com.microsoft::DequantizeLinear"] = dequantize;
  registry["DynamicQuantizeLinear"] = dynamic_quantize;
  for (const std::string name : {"Add", "Mul"}) {
    registry["com.microsoft::QLinear" + name] = [name](OpContext& op) {
      return between_quantisers(op, name, {0, 3}, 6);
    };
  }
  for (const std::string name : {"AveragePool", "GlobalAveragePool", "LeakyRelu", "Sigmoid", "Softmax"}) {
    registry["com.microsoft::QLinear" + name] = [name](OpContext& op) { return between_quantisers(op, name, {0}, 3); };
  }
  registry["com.microsoft::QLinearConcat"] = quantised_concat;
}

}  // namespace pliant
