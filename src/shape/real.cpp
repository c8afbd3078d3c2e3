#include "shape/real.h"

#include <cmath>
#include <optional>

#include "base/element.h"
#include "shape/terms.h"

namespace pliant {
namespace {

/// fp32 holds every integer below this.
constexpr double kExactInSingle = 1 << 24;

/// The integer that a real Dim is known to equal. One size, or a small multiple of it, is taken to be exact in fp32:
/// that holds up to 16,777,216. A product of sizes passes that too easily, and keeps its rounding.
std::optional<Dim> integer_in(Dim dim) {
  if (dim.is_constant()) {
    const double value = real_value(dim.constant());
    if (std::abs(value) < kExactInSingle && value == std::floor(value)) return static_cast<int64_t>(value);
  }
  if (is_real(dim, RealOp::kFromInteger)) return dim.operands()[0];
  return std::nullopt;
}

bool is_linear(Dim integer) {
  for (const Monomial& term : terms_of(integer)) {
    if (term.factors.size() > 1 || std::abs(static_cast<double>(term.coefficient)) >= kExactInSingle) return false;
  }
  return true;
}

struct Ratio {
  Dim numerator;
  Dim denominator;
};

/// A size divided by a whole number, or scaled by a power of two. Rounding cannot move that across an integer.
std::optional<Ratio> ratio_in(Dim dim) {
  if (is_real(dim, RealOp::kToSingle)) dim = dim.operands()[0];
  if (!is_real(dim, RealOp::kDiv) && !is_real(dim, RealOp::kMul)) return std::nullopt;
  const std::optional<Dim> numerator = integer_in(dim.operands()[0]);
  if (!numerator || !is_linear(*numerator) || !dim.operands()[1].is_constant()) return std::nullopt;
  const double constant = real_value(dim.operands()[1].constant());
  int exponent = 0;
  if (is_real(dim, RealOp::kMul) && std::frexp(constant, &exponent) != 0.5) return std::nullopt;
  const auto denominator = integer_in(real_constant(is_real(dim, RealOp::kMul) ? 1 / constant : constant));
  if (!denominator || denominator->constant() <= 0) return std::nullopt;
  return Ratio{*numerator, *denominator};
}

}  // namespace

int64_t apply_real(RealOp op, int64_t a, int64_t b) {
  const double x = real_value(a);
  const double y = real_value(b);
  const auto bits = [](double value) { return std::bit_cast<int64_t>(value); };
  switch (op) {
    case RealOp::kFromInteger: return bits(static_cast<double>(a));
    case RealOp::kToInteger: return truncate_to_integer(x);
    case RealOp::kLess: return x < y ? 1 : 0;
    case RealOp::kEqual: return x == y ? 1 : 0;
    case RealOp::kToSingle: return bits(static_cast<float>(x));
    case RealOp::kAdd: return bits(x + y);
    case RealOp::kSub: return bits(x - y);
    case RealOp::kMul: return bits(x * y);
    case RealOp::kDiv: return bits(x / y);
    case RealOp::kPow: return bits(std::pow(x, y));
    case RealOp::kSqrt: return bits(std::sqrt(x));
    case RealOp::kFloor: return bits(std::floor(x));
    case RealOp::kCeil: return bits(std::ceil(x));
    case RealOp::kRoundEven: return bits(std::nearbyint(x));
  }
  return 0;
}

Dim real(RealOp op, Dim a) {
  if (a.is_constant()) return apply_real(op, a.constant(), 0);
  const bool rounds = op == RealOp::kFloor || op == RealOp::kCeil || op == RealOp::kRoundEven;
  if (const auto integer = op == RealOp::kFromInteger ? std::nullopt : integer_in(a)) {
    if (op == RealOp::kToInteger) return *integer;
    if (rounds || (op == RealOp::kToSingle && is_linear(*integer))) return a;
  }
  if (op == RealOp::kToSingle && is_real(a, RealOp::kToSingle)) return a;
  if (const auto ratio = op == RealOp::kFromInteger ? std::nullopt : ratio_in(a)) {
    if (op == RealOp::kToInteger) return trunc_div(ratio->numerator, ratio->denominator);
    if (op == RealOp::kFloor) return real(RealOp::kFromInteger, floor_div(ratio->numerator, ratio->denominator));
    if (op == RealOp::kCeil) return real(RealOp::kFromInteger, ceil_div(ratio->numerator, ratio->denominator));
  }
  return make_node(DimKind::kReal, {a}, static_cast<int>(op));
}

Dim real(RealOp op, Dim a, Dim b) {
  if (a.is_constant() && b.is_constant()) return apply_real(op, a.constant(), b.constant());
  if (op == RealOp::kMul && a.is_constant()) std::swap(a, b);
  const std::optional<Dim> x = integer_in(a);
  const std::optional<Dim> y = integer_in(b);
  if (x && y) {
    switch (op) {
      case RealOp::kLess: return less(*x, *y);
      case RealOp::kEqual: return equal(*x, *y);
      case RealOp::kAdd: return real(RealOp::kFromInteger, *x + *y);
      case RealOp::kSub: return real(RealOp::kFromInteger, *x - *y);
      case RealOp::kMul: return real(RealOp::kFromInteger, *x * *y);
      default: break;
    }
    if (op == RealOp::kDiv && *y == 1) return a;
  }
  return make_node(DimKind::kReal, {a, b}, static_cast<int>(op));
}

}  // namespace pliant
