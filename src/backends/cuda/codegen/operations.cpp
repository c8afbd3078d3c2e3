#include "backends/cuda/codegen/operations.h"

#include <bit>
#include <cmath>

#include "backends/cuda/codegen/arguments.h"
#include "base/fail.h"

namespace pliant::cuda {
namespace {

const char* quick_pattern(Op op) {
  switch (op) {
    case Op::kSqrt: return "quick_sqrt({0})";
    case Op::kExp: return "quick_exp({0})";
    case Op::kSigmoid: return "quick_sigmoid({0})";
    case Op::kGelu: return "quick_gelu({0})";
    case Op::kGeluTanh: return "quick_gelu_tanh({0})";
    case Op::kDiv: return "quick_divide({0}, {1})";
    default: return nullptr;
  }
}

const char* integer_pattern(Op op) {
  switch (op) {
    case Op::kNeg: return "Int64(0 - wrapping({0}))";
    case Op::kAbs: return "{0} < 0 ? Int64(0 - wrapping({0})) : {0}";
    case Op::kNot: return "~{0}";
    case Op::kFloor:
    case Op::kCeil:
    case Op::kRoundEven: return "{0}";
    case Op::kAdd: return "Int64(wrapping({0}) + {1})";
    case Op::kSub: return "Int64(wrapping({0}) - {1})";
    case Op::kMul: return "Int64(wrapping({0}) * {1})";
    case Op::kDiv: return "integer_divide({0}, {1})";
    case Op::kRemainder: return "integer_remainder({0}, {1})";
    default: return nullptr;
  }
}

const char* general_pattern(Op op) {
  switch (op) {
    case Op::kNeg: return "-{0}";
    case Op::kAbs: return "fabs({0})";
    case Op::kNot: return "!{0}";
    case Op::kFloor: return "floor({0})";
    case Op::kCeil: return "ceil({0})";
    case Op::kRoundEven: return "rint({0})";
    case Op::kSqrt: return "sqrt({0})";
    case Op::kExp: return "exp({0})";
    case Op::kLog: return "log({0})";
    case Op::kSin: return "sin({0})";
    case Op::kCos: return "cos({0})";
    case Op::kAtan: return "atan({0})";
    case Op::kTanh: return "tanh({0})";
    case Op::kErf: return "erf({0})";
    case Op::kSigmoid: return "sigmoid({0})";
    case Op::kGelu: return "gelu({0})";
    case Op::kGeluTanh: return "gelu_tanh({0})";
    case Op::kAdd: return "{0} + {1}";
    case Op::kSub: return "{0} - {1}";
    case Op::kMul: return "{0} * {1}";
    case Op::kDiv: return "{0} / {1}";
    case Op::kRemainder: return "fmod({0}, {1})";
    case Op::kPow: return "pow({0}, {1})";
    case Op::kMin: return "minimum({0}, {1})";
    case Op::kMax: return "maximum({0}, {1})";
    case Op::kAnd: return "{0} & {1}";
    case Op::kOr: return "{0} | {1}";
    case Op::kXor: return "{0} ^ {1}";
    case Op::kLess: return "{0} < {1}";
    case Op::kLessEqual: return "{0} <= {1}";
    case Op::kEqual: return "{0} == {1}";
    case Op::kSelect: return "{0} ? {1} : {2}";
    default: fail_internal("no CUDA code for the operation {}", name_of(op));
  }
}

}  // namespace

std::string type_text(DType type) {
  if (type == DType::kBool) return "bool";
  if (type == DType::kI64) return "Int64";
  return type == DType::kF64 ? "double" : "float";
}

std::string literal_text(DType type, Scalar value) {
  if (type == DType::kBool) return value.integer != 0 ? "true" : "false";
  if (type == DType::kI64) return fmt::format("Int64({}ull)", static_cast<uint64_t>(value.integer));
  if (!std::isfinite(value.real)) {
    return fmt::format("{}(__longlong_as_double({:#x}))", type_text(type), std::bit_cast<uint64_t>(value.real));
  }
  return fmt::format("{}({:#})", type_text(type), value.real);
}

std::string operation_text(const Instruction& instruction, DType operand_type, const std::vector<std::string>& args,
                           bool quick) {
  const Op op = instruction.op;
  if (op == Op::kNarrow) return fmt::format("narrow<{}>({})", format_of(instruction.storage), args[0]);
  if (op == Op::kCast) {
    const bool truncates = instruction.type == DType::kI64 && is_float(operand_type);
    return fmt::format("{}({})", truncates ? "to_integer" : type_text(instruction.type), args[0]);
  }
  const char* pattern = nullptr;
  if (operand_type == DType::kI64) pattern = integer_pattern(op);
  if (operand_type == DType::kF32 && quick) pattern = quick_pattern(op);
  if (pattern == nullptr) pattern = general_pattern(op);
  const auto arg = [&](size_t k) { return k < args.size() ? args[k] : ""; };
  return fmt::format(fmt::runtime(pattern), arg(0), arg(1), arg(2));
}

}  // namespace pliant::cuda
