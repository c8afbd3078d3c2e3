#include "plan/scalar.h"

#include <array>
#include <cmath>
#include <numbers>

#include "base/element.h"
#include "base/fail.h"
#include "shape/integer.h"

namespace pliant {
namespace {

Scalar integer(int64_t value) { return {.integer = value}; }
Scalar truth(bool value) { return integer(value ? 1 : 0); }

double apply_to_reals(Op op, double x, double y) {
  switch (op) {
    case Op::kCheckFinite: return x;
    case Op::kNeg: return -x;
    case Op::kAbs: return std::abs(x);
    case Op::kFloor: return std::floor(x);
    case Op::kCeil: return std::ceil(x);
    case Op::kRoundEven: return std::nearbyint(x);
    case Op::kSqrt: return std::sqrt(x);
    case Op::kExp: return std::exp(x);
    case Op::kLog: return std::log(x);
    case Op::kSin: return std::sin(x);
    case Op::kCos: return std::cos(x);
    case Op::kAtan: return std::atan(x);
    case Op::kTanh: return std::tanh(x);
    case Op::kErf: return std::erf(x);
    case Op::kSigmoid: return 1 / (1 + std::exp(-x));
    case Op::kGelu: return x / 2 * (1 + std::erf(x / std::numbers::sqrt2));
    case Op::kGeluTanh: return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
    case Op::kAdd: return x + y;
    case Op::kSub: return x - y;
    case Op::kMul: return x * y;
    case Op::kDiv: return x / y;
    case Op::kRemainder: return std::fmod(x, y);
    case Op::kPow: return std::pow(x, y);
    case Op::kMin: return x < y || std::isnan(x) ? x : y;
    case Op::kMax: return x > y || std::isnan(x) ? x : y;
    default: fail_internal("{} was applied to real numbers", name_of(op));
  }
}

int64_t apply_to_integers(Op op, int64_t x, int64_t y) {
  // Unsigned, so that overflow wraps around.
  const auto a = static_cast<uint64_t>(x);
  const auto b = static_cast<uint64_t>(y);
  switch (op) {
    case Op::kNeg: return static_cast<int64_t>(-a);
    case Op::kAbs: return static_cast<int64_t>(x < 0 ? -a : a);
    case Op::kNot: return ~x;
    case Op::kAdd: return static_cast<int64_t>(a + b);
    case Op::kSub: return static_cast<int64_t>(a - b);
    case Op::kMul: return static_cast<int64_t>(a * b);
    case Op::kDiv: return y == 0 || y == -1 ? static_cast<int64_t>(a * b) : x / y;
    case Op::kRemainder: return y == 0 || y == -1 ? 0 : x % y;
    case Op::kMin: return std::min(x, y);
    case Op::kMax: return std::max(x, y);
    case Op::kAnd: return x & y;
    case Op::kOr: return x | y;
    case Op::kXor: return x ^ y;
    case Op::kCheckIndex: return x < 0 ? x + y : x;
    default: fail_internal("{} was applied to integers", name_of(op));
  }
}

Scalar convert(Scalar value, DType from, DType to) {
  if (to == DType::kBool) return truth(is_float(from) ? value.real != 0 : value.integer != 0);
  if (!is_float(to)) return is_float(from) ? integer(truncate_to_integer(value.real)) : value;
  if (to == DType::kF32) return {is_float(from) ? static_cast<float>(value.real) : static_cast<float>(value.integer)};
  return {is_float(from) ? value.real : static_cast<double>(value.integer)};
}

}  // namespace

std::string_view name_of(Op op) {
  // clang-format off
  static constexpr auto kNames = std::to_array<std::string_view>({
      "constant", "dim", "real_dim", "load", "result",
      "cast", "narrow", "neg", "abs", "not", "floor", "ceil", "round", "sqrt", "exp", "log", "sin", "cos", "atan",
      "tanh", "erf", "sigmoid", "gelu", "gelu_tanh", "check_finite",
      "add", "sub", "mul", "div", "remainder", "pow", "min", "max", "and", "or", "xor", "less", "less_equal", "equal",
      "check_index", "select",
      "reduce_sum", "reduce_product", "reduce_min", "reduce_max"});
  // clang-format on
  static_assert(kNames.size() == static_cast<size_t>(Op::kReduceMax) + 1);
  return kNames.at(static_cast<size_t>(op));
}

Scalar apply_scalar(Op op, DType type, DType operand_type, DType storage, std::span<const Scalar> args) {
  const Scalar x = args[0];
  const Scalar y = args.size() > 1 ? args[1] : Scalar{};
  const bool reals = is_float(operand_type);
  switch (op) {
    case Op::kSelect: return x.integer != 0 ? y : args[2];
    case Op::kCast: return convert(x, operand_type, type);
    case Op::kNarrow: {
      uint64_t memory = 0;
      write_scalar(storage, &memory, 0, x);
      return read_scalar(storage, &memory, 0);
    }
    case Op::kLess: return truth(reals ? x.real < y.real : x.integer < y.integer);
    case Op::kLessEqual: return truth(reals ? x.real <= y.real : x.integer <= y.integer);
    case Op::kEqual: return truth(reals ? x.real == y.real : x.integer == y.integer);
    default: break;
  }
  if (reals) return convert({apply_to_reals(op, x.real, y.real)}, DType::kF64, type);
  if (type == DType::kBool && op == Op::kNot) return truth(x.integer == 0);
  return convert(integer(apply_to_integers(op, x.integer, y.integer)), DType::kI64, type);
}

Op combiner_of(Op reduction) {
  switch (reduction) {
    case Op::kReduceSum: return Op::kAdd;
    case Op::kReduceProduct: return Op::kMul;
    case Op::kReduceMin: return Op::kMin;
    default: return Op::kMax;
  }
}

Scalar identity_of(Op reduction, DType type) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const auto pick = [&](double real, int64_t whole) { return is_float(type) ? Scalar{real} : integer(whole); };
  switch (reduction) {
    case Op::kReduceSum: return {};
    case Op::kReduceProduct: return pick(1, 1);
    case Op::kReduceMin: return pick(kInfinity, type == DType::kBool ? 1 : kHighest);
    default: return pick(-kInfinity, type == DType::kBool ? 0 : kLowest);
  }
}

Scalar read_scalar(DType storage, const void* data, int64_t index) {
  return is_float(storage) ? Scalar{read_real(storage, data, index)} : integer(read_integer(storage, data, index));
}

void write_scalar(DType storage, void* data, int64_t index, Scalar value) {
  if (is_float(storage)) {
    write_real(storage, data, index, value.real);
  } else {
    write_integer(storage, data, index, value.integer);
  }
}

}  // namespace pliant
