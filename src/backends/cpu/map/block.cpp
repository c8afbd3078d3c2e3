#include "backends/cpu/map/block.h"

#include <bit>
#include <cmath>
#include <numbers>
#include <type_traits>

#include "backends/cpu/simd/elementwise.h"
#include "base/element.h"
#include "base/fail.h"
#include "base/half.h"

// Plain loops for the operations and types that simd/elementwise.cpp does not have.
namespace pliant::cpu {
namespace {

using Bool = uint8_t;

template <typename T>
struct Reader {
  Reader(const Operand& operand, int64_t row) : data(operand.row<const T>(row)), step(operand.broadcast ? 0 : 1) {}
  T operator[](int64_t column) const { return data[column * step]; }
  const T* data;
  int64_t step;
};

template <typename Out, typename In, typename Function>
BlockFunction unary(Function /*stateless*/) {
  return [](const Block& block) {
    for (int64_t row = 0, columns = block.columns; row < block.rows; ++row) {
      Out* out = block.out.row<Out>(row);
      const Reader<In> a(block.in[0], row);
      for (int64_t k = 0; k < columns; ++k) out[k] = static_cast<Out>(Function()(a[k]));
    }
  };
}

template <typename Out, typename In, typename Function>
BlockFunction binary(Function /*stateless*/) {
  return [](const Block& block) {
    for (int64_t row = 0, columns = block.columns; row < block.rows; ++row) {
      Out* out = block.out.row<Out>(row);
      const Reader<In> a(block.in[0], row);
      const Reader<In> b(block.in[1], row);
      for (int64_t k = 0; k < columns; ++k) out[k] = static_cast<Out>(Function()(a[k], b[k]));
    }
  };
}

template <typename T, typename Function>
BlockFunction reduction(Function /*stateless*/) {
  return [](const Block& block) {
    for (int64_t row = 0; row < block.rows; ++row) {
      T total = *block.out.row<T>(row);
      const Reader<T> a(block.in[0], row);
      for (int64_t k = 0; k < block.columns; ++k) total = static_cast<T>(Function()(total, a[k]));
      *block.out.row<T>(row) = total;
    }
  };
}

template <typename T>
void select_block(const Block& block) {
  for (int64_t row = 0; row < block.rows; ++row) {
    T* out = block.out.row<T>(row);
    const Reader<Bool> condition(block.in[0], row);
    const Reader<T> then(block.in[1], row);
    const Reader<T> otherwise(block.in[2], row);
    for (int64_t k = 0; k < block.columns; ++k) out[k] = condition[k] != 0 ? then[k] : otherwise[k];
  }
}

void check_index_block(const Block& block) {
  for (int64_t row = 0; row < block.rows; ++row) {
    auto* out = block.out.row<int64_t>(row);
    const Reader<int64_t> indices(block.in[0], row);
    const Reader<int64_t> sizes(block.in[1], row);
    for (int64_t k = 0; k < block.columns; ++k) {
      const int64_t index = indices[k];
      const int64_t size = sizes[k];
      const bool valid = index >= -size && index < size;
      if (!valid) block.failure->note({Op::kCheckIndex, *block.in[2].row<int64_t>(0), index, size});
      out[k] = valid ? (index < 0 ? index + size : index) : 0;
    }
  }
}

template <typename T>
void check_finite_block(const Block& block) {
  bool finite = true;
  for (int64_t row = 0; row < block.rows; ++row) {
    T* out = block.out.row<T>(row);
    const Reader<T> values(block.in[0], row);
    for (int64_t k = 0; k < block.columns; ++k) {
      finite = finite && std::isfinite(values[k]);
      out[k] = values[k];
    }
  }
  if (!finite) block.failure->note({Op::kCheckFinite, *block.in[1].row<int64_t>(0)});
}

/// Integers wrap around, which C++ promises only for unsigned ones.
template <typename T>
using Wrapping = std::conditional_t<std::is_same_v<T, int64_t>, uint64_t, T>;

constexpr auto kSum = []<typename T>(T a, T b) { return static_cast<Wrapping<T>>(a) + static_cast<Wrapping<T>>(b); };
constexpr auto kDifference = []<typename T>(T a, T b) {
  return static_cast<Wrapping<T>>(a) - static_cast<Wrapping<T>>(b);
};
constexpr auto kProduct = []<typename T>(T a, T b) {
  return static_cast<Wrapping<T>>(a) * static_cast<Wrapping<T>>(b);
};
constexpr auto kLeast = [](auto a, auto b) { return std::isnan(a) || a < b ? a : b; };
constexpr auto kGreatest = [](auto a, auto b) { return std::isnan(a) || a > b ? a : b; };

int64_t negated(int64_t a) { return static_cast<int64_t>(0 - static_cast<uint64_t>(a)); }

template <typename In>
BlockFunction cast_function(DType type) {
  switch (type) {
    case DType::kBool: return unary<Bool, In>([](In a) { return a != 0; });
    case DType::kF32: return unary<float, In>([](In a) { return a; });
    case DType::kF64: return unary<double, In>([](In a) { return a; });
    default:
      if constexpr (std::is_floating_point_v<In>)
        return unary<int64_t, In>([](In a) { return truncate_to_integer(a); });
      return unary<int64_t, In>([](In a) { return a; });
  }
}

template <typename Stored>
BlockFunction narrow_integer() {
  // NOLINTNEXTLINE(bugprone-signed-char-misuse): int8 is a number here, and keeps its sign
  return unary<int64_t, int64_t>([](int64_t a) -> int64_t { return static_cast<Stored>(a); });
}

template <typename T>
BlockFunction narrow_function(DType storage) {
  switch (storage) {
    case DType::kU8: return narrow_integer<uint8_t>();
    case DType::kI8: return narrow_integer<int8_t>();
    case DType::kU16: return narrow_integer<uint16_t>();
    case DType::kI16: return narrow_integer<int16_t>();
    case DType::kU32: return narrow_integer<uint32_t>();
    case DType::kI32: return narrow_integer<int32_t>();
    case DType::kF16: return unary<float, float>([](float a) { return half_to_float(float_to_half(a)); });
    case DType::kBF16: return unary<float, float>([](float a) { return bfloat_to_float(float_to_bfloat(a)); });
    default: return unary<T, T>([](T a) { return a; });
  }
}

template <typename T>
BlockFunction real_function(Op op) {
  constexpr T kHalf = 0.5;
  switch (op) {
    case Op::kNeg: return unary<T, T>([](T a) { return -a; });
    case Op::kAbs: return unary<T, T>([](T a) { return std::abs(a); });
    case Op::kFloor: return unary<T, T>([](T a) { return std::floor(a); });
    case Op::kCeil: return unary<T, T>([](T a) { return std::ceil(a); });
    case Op::kRoundEven: return unary<T, T>([](T a) { return std::nearbyint(a); });
    case Op::kSqrt: return unary<T, T>([](T a) { return std::sqrt(a); });
    case Op::kExp: return unary<T, T>([](T a) { return std::exp(a); });
    case Op::kLog: return unary<T, T>([](T a) { return std::log(a); });
    case Op::kSin: return unary<T, T>([](T a) { return std::sin(a); });
    case Op::kCos: return unary<T, T>([](T a) { return std::cos(a); });
    case Op::kAtan: return unary<T, T>([](T a) { return std::atan(a); });
    case Op::kTanh: return unary<T, T>([](T a) { return std::tanh(a); });
    case Op::kErf: return unary<T, T>([](T a) { return std::erf(a); });
    case Op::kSigmoid: return unary<T, T>([](T a) { return 1 / (1 + std::exp(-a)); });
    case Op::kGelu: return unary<T, T>([](T a) { return kHalf * a * std::erfc(-a / std::numbers::sqrt2_v<T>); });
    case Op::kGeluTanh:
      return unary<T, T>([](T a) {
        return kHalf * a * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (a + 0.044715 * a * a * a)));
      });
    case Op::kCheckFinite: return check_finite_block<T>;
    case Op::kDiv: return binary<T, T>([](T a, T b) { return a / b; });
    case Op::kRemainder: return binary<T, T>([](T a, T b) { return std::fmod(a, b); });
    case Op::kPow: return binary<T, T>([](T a, T b) { return std::pow(a, b); });
    default: return nullptr;
  }
}

template <typename T>
BlockFunction integer_function(Op op) {
  switch (op) {
    case Op::kNeg: return unary<T, T>([](T a) { return negated(a); });
    case Op::kAbs: return unary<T, T>([](T a) { return a > 0 ? a : negated(a); });
    case Op::kNot: return unary<T, T>([](T a) { return std::is_same_v<T, Bool> ? a ^ 1 : ~a; });
    case Op::kFloor:
    case Op::kCeil:
    case Op::kRoundEven: return unary<T, T>([](T a) { return a; });
    case Op::kAnd: return binary<T, T>([](T a, T b) { return a & b; });
    case Op::kOr: return binary<T, T>([](T a, T b) { return a | b; });
    case Op::kXor: return binary<T, T>([](T a, T b) { return a ^ b; });
    // The least integer over -1 would trap.
    case Op::kDiv:
      return binary<T, T>([](int64_t a, int64_t b) { return b == 0 ? 0 : (b == -1 ? negated(a) : a / b); });
    case Op::kRemainder: return binary<T, T>([](int64_t a, int64_t b) { return b == 0 || b == -1 ? 0 : a % b; });
    case Op::kCheckIndex: return check_index_block;
    default: return nullptr;
  }
}

template <typename T>
BlockFunction typed_function(Op op, DType type, DType storage) {
  switch (op) {
    case Op::kCast: return cast_function<T>(type);
    case Op::kNarrow: return narrow_function<T>(storage);
    case Op::kAdd: return std::is_same_v<T, Bool> ? binary<T, T>(kGreatest) : binary<T, T>(kSum);
    case Op::kSub: return binary<T, T>(kDifference);
    case Op::kMul: return binary<T, T>(kProduct);
    case Op::kMin: return binary<T, T>(kLeast);
    case Op::kMax: return binary<T, T>(kGreatest);
    case Op::kLess: return binary<Bool, T>([](T a, T b) { return a < b; });
    case Op::kLessEqual: return binary<Bool, T>([](T a, T b) { return a <= b; });
    case Op::kEqual: return binary<Bool, T>([](T a, T b) { return a == b; });
    case Op::kSelect: return select_block<T>;
    case Op::kReduceSum: return std::is_same_v<T, Bool> ? reduction<T>(kGreatest) : reduction<T>(kSum);
    case Op::kReduceProduct: return reduction<T>(kProduct);
    case Op::kReduceMin: return reduction<T>(kLeast);
    case Op::kReduceMax: return reduction<T>(kGreatest);
    default:
      if constexpr (std::is_floating_point_v<T>) {
        return real_function<T>(op);
      } else {
        return integer_function<T>(op);
      }
  }
}

int64_t floor_quotient(int64_t a, int64_t b) {
  // A 32-bit division is several times quicker on many cores.
  if (b != 0 && (static_cast<uint64_t>(a | b) >> 32) == 0) return static_cast<uint32_t>(a) / static_cast<uint32_t>(b);
  if (b == 0) return 0;
  if (b == -1) return negated(a);
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

}  // namespace

BlockFunction block_function(Op op, DType type, DType operand_type, DType storage) {
  BlockFunction function = operand_type == DType::kF32 ? vector_function(op) : nullptr;
  if (function != nullptr) return function;
  switch (operand_type) {
    case DType::kBool: function = typed_function<Bool>(op, type, storage); break;
    case DType::kF32: function = typed_function<float>(op, type, storage); break;
    case DType::kF64: function = typed_function<double>(op, type, storage); break;
    default: function = typed_function<int64_t>(op, type, storage); break;
  }
  if (function == nullptr) fail_internal("the CPU back end has no {} of {}", name_of(op), name_of(operand_type));
  return function;
}

BlockFunction reduction_function(Op reduction, DType type) { return block_function(reduction, type, type); }

BlockFunction index_function(IndexOp op) {
  switch (op) {
    case IndexOp::kFloorDiv: return binary<int64_t, int64_t>([](int64_t a, int64_t b) { return floor_quotient(a, b); });
    case IndexOp::kMod:
      return binary<int64_t, int64_t>(
          [](int64_t a, int64_t b) { return kDifference(a, static_cast<int64_t>(kProduct(floor_quotient(a, b), b))); });
    case IndexOp::kBitsToF32: return unary<float, int64_t>([](int64_t a) { return std::bit_cast<double>(a); });
    case IndexOp::kBitsToF64: return unary<double, int64_t>([](int64_t a) { return std::bit_cast<double>(a); });
  }
  return nullptr;
}

}  // namespace pliant::cpu
