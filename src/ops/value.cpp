#include "ops/value.h"

#include <algorithm>

#include "base/fail.h"
#include "shape/index_map.h"
#include "shape/real.h"

namespace pliant {
namespace {

std::optional<Dim> integer_step(Op op, DType type, Dim a, Dim b) {
  const bool logical = type == DType::kBool;
  switch (op) {
    case Op::kNeg: return -a;
    case Op::kAbs: return max(a, -a);
    case Op::kAdd: return a + b;
    case Op::kSub: return a - b;
    case Op::kMul: return a * b;
    case Op::kDiv: return trunc_div(a, b);
    case Op::kRemainder: return a.bounds().low >= 0 && b.bounds().low > 0 ? mod(a, b) : a - b * trunc_div(a, b);
    case Op::kMin: return min(a, b);
    case Op::kMax: return max(a, b);
    case Op::kLess: return less(a, b);
    case Op::kLessEqual: return less_equal(a, b);
    case Op::kEqual: return equal(a, b);
    case Op::kNot: return logical ? negate(a) : -a - 1;
    case Op::kAnd: return logical ? std::optional(both(a, b)) : std::nullopt;
    case Op::kOr: return logical ? std::optional(either(a, b)) : std::nullopt;
    case Op::kXor: return logical ? std::optional(negate(equal(a, b))) : std::nullopt;
    default: return std::nullopt;
  }
}

std::optional<Dim> real_step(Op op, Dim a, Dim b) {
  const Dim zero = real_constant(0);
  switch (op) {
    case Op::kNeg: return real(RealOp::kSub, zero, a);
    case Op::kAbs: return select(real(RealOp::kLess, a, zero), real(RealOp::kSub, zero, a), a);
    case Op::kFloor: return real(RealOp::kFloor, a);
    case Op::kCeil: return real(RealOp::kCeil, a);
    case Op::kRoundEven: return real(RealOp::kRoundEven, a);
    case Op::kSqrt: return real(RealOp::kSqrt, a);
    case Op::kAdd: return real(RealOp::kAdd, a, b);
    case Op::kSub: return real(RealOp::kSub, a, b);
    case Op::kMul: return real(RealOp::kMul, a, b);
    case Op::kDiv: return real(RealOp::kDiv, a, b);
    case Op::kPow: return real(RealOp::kPow, a, b);
    case Op::kMin: return select(real(RealOp::kLess, a, b), a, b);
    case Op::kMax: return select(real(RealOp::kLess, a, b), b, a);
    case Op::kLess: return real(RealOp::kLess, a, b);
    case Op::kLessEqual: return either(real(RealOp::kLess, a, b), real(RealOp::kEqual, a, b));
    case Op::kEqual: return real(RealOp::kEqual, a, b);
    default: return std::nullopt;
  }
}

Dim converted(Dim value, DType from, DType to) {
  if (to == DType::kBool)
    return negate(is_float(from) ? real(RealOp::kEqual, value, real_constant(0)) : equal(value, 0));
  if (is_float(from) == is_float(to)) return value;
  return real(is_float(to) ? RealOp::kFromInteger : RealOp::kToInteger, value);
}

/// Small integers in equal steps, as a Range gives. Read as a position, they keep a Gather or Scatter a plain slice.
bool is_progression(const Dims& elements) {
  for (size_t i = 0; i < elements.size(); ++i) {
    if (!elements[i].is_constant() || elements[i].constant() > kLargestAxis || elements[i].constant() < -kLargestAxis)
      return false;
    if (i >= 2 && elements[i] - elements[i - 1] != elements[1] - elements[0]) return false;
  }
  return true;
}

}  // namespace

std::optional<Dim> to_element(const Expr& expr) {
  if (expr->op == Op::kConstant)
    return is_float(expr->type) ? real_constant(expr->constant.real) : expr->constant.integer;
  if (expr->op == Op::kDim || expr->op == Op::kRealDim) return expr->dim;
  if (expr->op == Op::kLoad) return std::nullopt;
  Dims args;
  for (const Expr& arg : expr->args) {
    const std::optional<Dim> element = to_element(arg);
    if (!element) return std::nullopt;
    args.push_back(*element);
  }
  if (expr->op == Op::kSelect) return select(args[0], args[1], args[2]);
  // Sizes fit in 32 bits, so a cast to such a type changes nothing.
  if (expr->op == Op::kNarrow) return size_of(expr->storage) >= 4 ? std::optional(args[0]) : std::nullopt;

  const DType from = expr->args[0]->type;
  std::optional<Dim> result;
  if (expr->op == Op::kCast) {
    result = converted(args[0], from, expr->type);
  } else {
    result =
        is_float(from) ? real_step(expr->op, args[0], args.back()) : integer_step(expr->op, from, args[0], args.back());
  }
  return result && expr->type == DType::kF32 ? real(RealOp::kToSingle, *result) : result;
}

Expr element_expr(Dim element, DType type) {
  return is_float(type) ? real_dim_expr(element, compute_type(type)) : cast(dim_expr(element), compute_type(type));
}

Expr Value::at(const Dims& indices, Dim guard) const {
  if (indices.size() != rank()) fail("an operand has {} axes, where {} are needed", rank(), indices.size());
  if (elements && !elements->empty()) {
    const bool all_alike =
        std::all_of(elements->begin(), elements->end(), [&](Dim e) { return e == elements->front(); });
    const Dim position = all_alike ? 0 : ravel(indices, shape);
    if (position.is_constant() && static_cast<size_t>(position.constant()) < elements->size()) {
      const Expr element = element_expr((*elements)[static_cast<size_t>(position.constant())], type);
      return select(condition_expr(guard), element, constant_expr(element->type, {}));
    }
  }
  if (elements && elements->size() > 1 && !is_float(type) && type != DType::kBool && is_progression(*elements)) {
    const Dim element = elements->front() + ((*elements)[1] - elements->front()) * ravel(indices, shape);
    return select(condition_expr(guard), dim_expr(element), integer_expr(0));
  }
  return load_expr(buffer, type, indices, guard);
}

Expr Value::at(const Dims& indices, std::vector<size_t> axes, std::vector<Expr> offsets) const {
  Expr load = indirect_load_expr(buffer, type, indices, std::move(axes), std::move(offsets));
  return load->args.empty() ? at(load->indices) : load;
}

Expr Value::broadcast_at(const Dims& indices, const Dims& to) const {
  if (rank() > to.size()) fail("an operand with {} axes cannot be broadcast to {} axes", rank(), to.size());
  Dims own(indices.end() - static_cast<ptrdiff_t>(rank()), indices.end());
  for (size_t axis = 0; axis < rank(); ++axis) {
    if (shape[axis] != to[to.size() - rank() + axis]) own[axis] = own[axis] * negate(equal(shape[axis], 1));
  }
  return at(own);
}

}  // namespace pliant
