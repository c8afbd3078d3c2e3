#include <cmath>
#include <limits>
#include <numbers>

#include "ops/integers.h"
#include "ops/invoke.h"
#include "ops/math.h"
#include "ops/registry.h"
#include "ops/routines.h"

namespace pliant {
namespace {

using namespace math;

using Unary = std::function<Expr(const OpContext&, const Expr&)>;
using Binary = std::function<Expr(const OpContext&, const Expr&, const Expr&)>;

/// Integers narrower than int64 wrap around.
Expr stored(const Expr& value, DType type) { return is_float(type) ? value : narrow(value, type); }

Operator unary(Unary function, std::optional<DType> result = std::nullopt) {
  return [function = std::move(function), result](OpContext& op) -> Outputs {
    const Value& x = op.input(0);
    const DType type = result.value_or(x.type);
    return {op.tracer.map(type, x.shape, [&](const Dims& i) { return stored(function(op, x.at(i)), type); })};
  };
}

Operator real_unary(Unary function, std::optional<DType> result = std::nullopt) {
  return [inner = unary(std::move(function), result)](OpContext& op) {
    expect_real(op.input(0));
    return inner(op);
  };
}

Unary just(Op scalar) {
  return [scalar](const OpContext&, const Expr& x) { return call(scalar, x); };
}

/// Folds all the inputs, broadcast, from the left.
Outputs combine(OpContext& op, const Binary& function, DType type) {
  const std::vector<Value> inputs = op.inputs();
  const Dims shape = op.tracer.broadcast_shape(inputs);
  return {op.tracer.map(type, shape, [&](const Dims& i) {
    Expr result = inputs[0].broadcast_at(i, shape);
    for (size_t k = 1; k < inputs.size(); ++k) result = function(op, result, inputs[k].broadcast_at(i, shape));
    return stored(result, type);
  })};
}

Operator variadic(Binary function, std::optional<DType> result = std::nullopt) {
  return [function = std::move(function), result](OpContext& op) {
    for (const Value& input : op.inputs()) expect_same_type(op.input(0), input);
    return combine(op, function, result.value_or(op.input(0).type));
  };
}

Operator binary(Binary function, std::optional<DType> result = std::nullopt) {
  return [inner = variadic(std::move(function), result)](OpContext& op) {
    if (op.node.inputs.size() != 2) fail("it has {} inputs, not 2", op.node.inputs.size());
    return inner(op);
  };
}

Binary both_through(Op scalar) {
  return [scalar](const OpContext&, const Expr& x, const Expr& y) { return call(scalar, x, y); };
}

bool is_uint64(const OpContext& op) { return op.input(0).type == DType::kU64; }

/// kMin, kMax or a comparison, in the order of the operands' own type.
Expr in_order(const OpContext& op, Op scalar, const Expr& x, const Expr& y) {
  const DType type = op.input(0).type;
  const Expr result = call(scalar, in_signed_order(x, type), in_signed_order(y, type));
  return result->type == DType::kBool ? result : in_signed_order(result, type);
}

Binary ordered(Op scalar) {
  return [scalar](const OpContext& op, const Expr& x, const Expr& y) { return in_order(op, scalar, x, y); };
}

Binary swapped(Op scalar) {
  return [scalar](const OpContext& op, const Expr& x, const Expr& y) { return in_order(op, scalar, y, x); };
}

Expr quotient(const OpContext& op, const Expr& x, const Expr& y) {
  return is_uint64(op) ? unsigned_quotient(x, y) : x / y;
}

Expr shift(const OpContext& op, const Expr& x, const Expr& count) {
  const DType type = integer_input(op, 0).type;
  return choice(op, "direction", {"LEFT", "RIGHT"}) == "LEFT" ? shifted_left(x, count) : shifted_right(x, count, type);
}

Expr modulo(const OpContext& op, const Expr& x, const Expr& y) {
  if (is_uint64(op)) return zero_unless(cast(y, DType::kBool), x - unsigned_quotient(x, y) * y);
  Expr rest = call(Op::kRemainder, x, y);
  if (op.integer("fmod", 0) != 0) return rest;
  const auto a = is_float(x->type) ? std::nullopt : to_element(x);
  const auto b = is_float(y->type) ? std::nullopt : to_element(y);
  if (a && b && b->bounds().low > 0 && !b->has_index()) return dim_expr(mod(*a, *b));
  const Expr unlike_signs = call(Op::kXor, is_negative(rest), is_negative(y));
  return select(call(Op::kAnd, unlike_signs, cast(rest, DType::kBool)), rest + y, rest);
}

Expr power(const OpContext& /*op*/, const Expr& x, const Expr& y) {
  if (y->op == Op::kConstant) {
    const double exponent = cast(y, DType::kF64)->constant.real;
    if (exponent == 1) return x;
    if (exponent == 2) return x * x;
    if (exponent == 3) return x * x * x;
    if (exponent == 0.5 && is_float(x->type)) return call(Op::kSqrt, x);
  }
  if (is_float(x->type)) return call(Op::kPow, x, cast(y, x->type));
  if (!is_float(y->type) && (y->op == Op::kConstant || !to_element(x) || !to_element(y))) return integer_power(x, y);
  // A power computed in floating point may land just below the whole number that it should be.
  const Expr real = call(Op::kPow, cast(x, DType::kF64), cast(y, DType::kF64));
  return cast(real * (1 + 0x1p-50), x->type);
}

Expr leaky(const Expr& x, const Expr& slope) { return select(is_negative(x), x * slope, x); }

/// log(1 + x). The quotient makes up for what the sum loses of a small x.
Expr log_one_plus(const Expr& x) {
  const Expr sum = x + 1.0;
  const Expr ratio = select(is_equal(sum, x), number(x, 1), x / (sum + -1.0));
  return select(is_equal(sum, number(x, 1)), x, call(Op::kLog, sum) * ratio);
}

Expr exp_minus_one(const Expr& x) { return call(Op::kTanh, x * 0.5) * (call(Op::kExp, x) + 1.0); }

/// Past this, x * x + 1 is x * x, or overflows.
Expr is_vast(const Expr& x) { return is_less(number(x, 0x1p28), x); }
Expr log_of_double(const Expr& x) { return call(Op::kLog, x) + std::numbers::ln2; }
Expr with_sign_of(const Expr& x, const Expr& size) { return select(is_negative(x), call(Op::kNeg, size), size); }

Expr inverse_sinh(const Expr& x) {
  const Expr size = call(Op::kAbs, x);
  const Expr near = log_one_plus(size + x * x / (call(Op::kSqrt, x * x + 1.0) + 1.0));
  return with_sign_of(x, select(is_vast(size), log_of_double(size), near));
}

Expr inverse_cosh(const Expr& x) {
  const Expr excess = x + -1.0;
  return select(is_vast(x), log_of_double(x),
                log_one_plus(excess + call(Op::kSqrt, excess) * call(Op::kSqrt, x + 1.0)));
}

Expr inverse_tanh(const Expr& x) {
  const Expr size = call(Op::kAbs, x);
  return with_sign_of(x, log_one_plus(size * 2.0 / (number(x, 1) - size)) * 0.5);
}

Expr softplus(const Expr& x) {
  return call(Op::kMax, x, number(x, 0)) + call(Op::kLog, call(Op::kExp, call(Op::kNeg, call(Op::kAbs, x))) + 1.0);
}

Expr exponential_below_zero(const Expr& x, const Expr& exponent, double alpha) {
  return select(is_negative(x), (call(Op::kExp, exponent) + -1.0) * alpha, x);
}

Expr arcsine(const Expr& x) { return call(Op::kAtan, x / call(Op::kSqrt, (number(x, 1) - x) * (x + 1.0))); }

Expr is_infinite(const OpContext& op, const Expr& x) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const auto is = [&](const char* wanted, double value) {
    return call(Op::kAnd, condition_expr(op.integer(wanted, 1)), call(Op::kEqual, x, number(x, value)));
  };
  return call(Op::kOr, is("detect_positive", kInfinity), is("detect_negative", -kInfinity));
}

Outputs convert(OpContext& op, DType type) {
  const Value& x = op.input(0);
  if (x.type == type) return {x};
  return {op.tracer.map(type, x.shape, [&](const Dims& i) {
    if (x.type == DType::kU64 && is_float(type)) return narrow(unsigned_to_real(x.at(i), compute_type(type)), type);
    if (type == DType::kU64 && is_float(x.type)) return real_to_unsigned(x.at(i));
    return narrow(cast(x.at(i), compute_type(type)), type);
  })};
}

Outputs reinterpret(OpContext& op) {
  const Value& x = op.input(0);
  const DType type = onnx_type(op.attribute<int64_t>("to"));
  if (size_of(type) != size_of(x.type)) fail("{} and {} differ in size", name_of(x.type), name_of(type));
  if (type == x.type || !(is_float(type) || is_float(x.type))) return convert(op, type);
  if (size_of(type) < 4) fail_unsupported("it on 16-bit reals, which a plan may store in a wider type");
  return run_routine(op.tracer, BitCopy{}, {x}, {{type, x.shape}});
}

Outputs clip(OpContext& op) {
  const Value& x = op.input(0);
  const auto given = [&](size_t input, const char* name) {
    return op.has_input(input) ? std::optional(only_element(op, input, name)) : std::nullopt;
  };
  const std::optional<Expr> least = given(1, "min");
  const std::optional<Expr> most = given(2, "max");
  return {op.tracer.map(x.type, x.shape, [&](const Dims& i) {
    Expr result = x.at(i);
    const auto bound = [&](Op scalar, const std::optional<Expr>& input, const char* attribute) {
      if (input) result = in_order(op, scalar, result, *input);
      if (op.has(attribute)) result = call(scalar, result, number(result, op.real(attribute, 0)));
    };
    bound(Op::kMax, least, "min");
    bound(Op::kMin, most, "max");
    return result;
  })};
}

Outputs where(OpContext& op) {
  if (op.input(0).type != DType::kBool) fail("its condition is {}, not bool", name_of(op.input(0).type));
  expect_same_type(op.input(1), op.input(2));
  const Dims shape = op.tracer.broadcast_shape(op.inputs());
  return {op.tracer.map(op.input(1).type, shape, [&](const Dims& i) {
    return select(op.input(0).broadcast_at(i, shape), op.input(1).broadcast_at(i, shape),
                  op.input(2).broadcast_at(i, shape));
  })};
}

Outputs mean(OpContext& op) {
  const Value sum = variadic(both_through(Op::kAdd))(op).front();
  const auto count = static_cast<double>(op.node.inputs.size());
  return {op.tracer.map(sum.type, sum.shape, [&](const Dims& i) { return sum.at(i) / number(sum.at(i), count); })};
}

Outputs dropout(OpContext& op) {
  const auto is_zero = [&](size_t i) {
    if (op.elements(i).size() != 1) fail("'{}' must be one number", op.input(i).name);
    return op.tracer.decide(equal(op.elements(i)[0], 0), true);
  };
  if (op.has_input(2) && !is_zero(2) && !(op.has_input(1) && is_zero(1))) fail_unsupported("training mode");
  const Value& x = op.input(0);
  return {x, op.tracer.map(DType::kBool, x.shape, [](const Dims&) { return condition_expr(1); })};
}

void add_arithmetic(Registry& r) {
  r["Add"] = binary(both_through(Op::kAdd));
  r["Sub"] = binary(both_through(Op::kSub));
  r["Mul"] = binary(both_through(Op::kMul));
  r["Div"] = binary(quotient);
  r["Mod"] = binary(modulo);
  r["Pow"] = [](OpContext& op) { return combine(op, power, op.input(0).type); };
  r["Sum"] = variadic(both_through(Op::kAdd));
  r["Min"] = variadic(ordered(Op::kMin));
  r["Max"] = variadic(ordered(Op::kMax));
  r["Mean"] = mean;
  r["Neg"] = unary(just(Op::kNeg));
  r["Abs"] = unary([](const OpContext& op, const Expr& x) { return is_uint64(op) ? x : call(Op::kAbs, x); });
  r["Clip"] = clip;
  r["BitShift"] = binary(shift);
  r["Sign"] = unary([](const OpContext& op, const Expr& x) {
    if (is_uint64(op)) return as_integer(cast(x, DType::kBool));
    return select(is_negative(x), number(x, -1), select(call(Op::kLess, number(x, 0), x), number(x, 1), x));
  });
}

void add_logic(Registry& r) {
  r["Equal"] = binary(both_through(Op::kEqual), DType::kBool);
  r["Less"] = binary(ordered(Op::kLess), DType::kBool);
  r["LessOrEqual"] = binary(ordered(Op::kLessEqual), DType::kBool);
  r["Greater"] = binary(swapped(Op::kLess), DType::kBool);
  r["GreaterOrEqual"] = binary(swapped(Op::kLessEqual), DType::kBool);
  r["And"] = r["BitwiseAnd"] = binary(both_through(Op::kAnd));
  r["Or"] = r["BitwiseOr"] = binary(both_through(Op::kOr));
  r["Xor"] = r["BitwiseXor"] = binary(both_through(Op::kXor));
  r["Not"] = r["BitwiseNot"] = unary(just(Op::kNot));
  r["IsInf"] = real_unary(is_infinite, DType::kBool);
  r["IsNaN"] =
      real_unary([](const OpContext&, const Expr& x) { return call(Op::kNot, call(Op::kEqual, x, x)); }, DType::kBool);
  r["Where"] = where;
}

void add_functions(Registry& r) {
  const auto add = [&](const char* name, Expr (*function)(const Expr&)) {
    r[name] = real_unary([function](const OpContext&, const Expr& x) { return function(x); });
  };
  for (const auto& [name, scalar] : {std::pair{"Floor", Op::kFloor},
                                     {"Ceil", Op::kCeil},
                                     {"Round", Op::kRoundEven},
                                     {"Sqrt", Op::kSqrt},
                                     {"Exp", Op::kExp},
                                     {"Log", Op::kLog},
                                     {"Sin", Op::kSin},
                                     {"Cos", Op::kCos},
                                     {"Atan", Op::kAtan},
                                     {"Tanh", Op::kTanh},
                                     {"Erf", Op::kErf},
                                     {"Sigmoid", Op::kSigmoid}}) {
    r[name] = real_unary(just(scalar));
  }
  add("Reciprocal", [](const Expr& x) { return number(x, 1) / x; });
  add("Tan", [](const Expr& x) { return call(Op::kSin, x) / call(Op::kCos, x); });
  add("Asin", arcsine);
  add("Acos", [](const Expr& x) { return call(Op::kAtan, call(Op::kSqrt, (number(x, 1) - x) / (x + 1.0))) * 2.0; });
  add("Cosh", [](const Expr& x) { return (call(Op::kExp, x) + call(Op::kExp, call(Op::kNeg, x))) * 0.5; });
  add("Sinh",
      [](const Expr& x) { return call(Op::kTanh, x) * (call(Op::kExp, x) + call(Op::kExp, call(Op::kNeg, x))) * 0.5; });
  add("Asinh", inverse_sinh);
  add("Acosh", inverse_cosh);
  add("Atanh", inverse_tanh);
  add("Log1p", log_one_plus);
  add("Expm1", exp_minus_one);
  add("Softplus", softplus);
  add("Softsign", [](const Expr& x) { return x / (call(Op::kAbs, x) + 1.0); });
  add("Mish", [](const Expr& x) { return x * call(Op::kTanh, softplus(x)); });
  add("HardSwish", [](const Expr& x) { return x * clamp(x * (1.0 / 6) + 0.5, 0, 1); });
}

void add_activations(Registry& r) {
  r["Relu"] = unary([](const OpContext&, const Expr& x) { return call(Op::kMax, x, number(x, 0)); });
  r["LeakyRelu"] =
      real_unary([](const OpContext& op, const Expr& x) { return leaky(x, number(x, op.real("alpha", 0.01F))); });
  r["PRelu"] = binary([](const OpContext&, const Expr& x, const Expr& slope) { return leaky(x, slope); });
  r["Elu"] =
      real_unary([](const OpContext& op, const Expr& x) { return exponential_below_zero(x, x, op.real("alpha", 1)); });
  r["Celu"] = real_unary([](const OpContext& op, const Expr& x) {
    return exponential_below_zero(x, x / number(x, op.real("alpha", 1)), op.real("alpha", 1));
  });
  r["Selu"] = real_unary([](const OpContext& op, const Expr& x) {
    return exponential_below_zero(x, x, op.real("alpha", 1.67326319F)) * op.real("gamma", 1.05070102F);
  });
  r["HardSigmoid"] = real_unary([](const OpContext& op, const Expr& x) {
    return clamp(x * op.real("alpha", 0.2F) + op.real("beta", 0.5F), 0, 1);
  });
  r["ThresholdedRelu"] = real_unary([](const OpContext& op, const Expr& x) {
    return select(call(Op::kLess, number(x, op.real("alpha", 1)), x), x, number(x, 0));
  });
  r["Swish"] =
      real_unary([](const OpContext& op, const Expr& x) { return x * call(Op::kSigmoid, x * op.real("alpha", 1)); });
  r["Gelu"] = real_unary([](const OpContext& op, const Expr& x) {
    return call(op.text("approximate", "none") == "tanh" ? Op::kGeluTanh : Op::kGelu, x);
  });
  r["Shrink"] = unary([](const OpContext& op, const Expr& x) {
    const Expr real = is_float(x->type) ? x : cast(x, DType::kF64);
    const Expr size = call(Op::kAbs, real);
    const Expr is_kept = is_less(number(size, op.real("lambd", 0.5F)), size);
    return cast(zero_unless(is_kept, with_sign_of(real, size + -op.real("bias", 0))), x->type);
  });
  for (const auto& [name, gate] : {std::pair{"SwiGLU", "Swish"}, {"GeGLU", "Gelu"}}) {
    r[name] = [gate = gate](OpContext& op) {
      return Outputs{invoke(op, "Mul", {invoke(op, gate, {op.input(0)}, op.node.attributes), op.input(1)})};
    };
  }
}

}  // namespace

void add_elementwise_operators(Registry& registry) {
  add_arithmetic(registry);
  add_logic(registry);
  add_functions(registry);
  add_activations(registry);
  registry["Cast"] = [](OpContext& op) { return convert(op, onnx_type(op.attribute<int64_t>("to"))); };
  registry["CastLike"] = [](OpContext& op) { return convert(op, op.input(1).type); };
  registry["BitCast"] = reinterpret;
  registry["Identity"] = [](OpContext& op) { return Outputs{op.input(0)}; };
  registry["Dropout"] = dropout;
}

}  // namespace pliant
