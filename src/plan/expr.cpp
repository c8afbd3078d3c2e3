#include "plan/expr.h"

#include <algorithm>
#include <bit>
#include <optional>
#include <unordered_map>
#include <unordered_set>

#include "base/fail.h"
#include "base/hash.h"
#include "plan/scalar.h"
#include "shape/real.h"

namespace pliant {
namespace {

bool is_number(const Expr& expr, int value) {
  return is_constant(expr) && (is_float(expr->type) ? expr->constant.real == value : expr->constant.integer == value);
}

/// An int64 expression that is just a Dim.
std::optional<Dim> as_dim(const Expr& expr) {
  if (expr->op == Op::kDim) return expr->dim;
  if (is_constant(expr) && expr->type == DType::kI64) return expr->constant.integer;
  return std::nullopt;
}

/// Arithmetic on positions stays in Dims, where the simplifier and the back ends can see its form.
std::optional<Expr> fold_positions(const ExprNode& node) {
  if (node.args.size() != 2) return std::nullopt;
  const std::optional<Dim> a = as_dim(node.args[0]);
  const std::optional<Dim> b = as_dim(node.args[1]);
  if (!a || !b) return std::nullopt;
  const bool plain_division = a->bounds().low >= 0 && b->bounds().low >= 1 && !b->has_index();
  switch (node.op) {
    case Op::kAdd: return dim_expr(*a + *b);
    case Op::kSub: return dim_expr(*a - *b);
    case Op::kMul: return dim_expr(*a * *b);
    case Op::kMin: return dim_expr(min(*a, *b));
    case Op::kMax: return dim_expr(max(*a, *b));
    case Op::kLess: return condition_expr(less(*a, *b));
    case Op::kLessEqual: return condition_expr(less_equal(*a, *b));
    case Op::kEqual: return condition_expr(equal(*a, *b));
    case Op::kDiv: return plain_division ? std::optional(dim_expr(floor_div(*a, *b))) : std::nullopt;
    case Op::kRemainder: return plain_division ? std::optional(dim_expr(mod(*a, *b))) : std::nullopt;
    case Op::kCheckIndex:
      return both(less_equal(0, *a), less(*a, *b)) == 1 ? std::optional(node.args[0]) : std::nullopt;
    default: return std::nullopt;
  }
}

std::optional<Expr> fold_constants(const ExprNode& node) {
  if (is_reduction(node.op) || !std::all_of(node.args.begin(), node.args.end(), is_constant)) return std::nullopt;
  std::vector<Scalar> values;
  for (const Expr& arg : node.args) values.push_back(arg->constant);
  // An index out of range must fail when it is used, not when the model is loaded.
  if (node.op == Op::kCheckIndex &&
      (values[0].integer >= values[1].integer || values[0].integer < -values[1].integer)) {
    return std::nullopt;
  }
  return constant_expr(node.type, apply_scalar(node.op, node.type, node.args.back()->type, node.storage, values));
}

std::optional<Expr> drop_identity(const ExprNode& node) {
  const std::vector<Expr>& args = node.args;
  switch (node.op) {
    case Op::kCast:
      if (args[0]->type == node.type) return args[0];
      break;
    case Op::kNarrow:
      if (node.storage == node.type) return args[0];
      break;
    case Op::kAdd:
    case Op::kMul: {
      const int neutral = node.op == Op::kAdd ? 0 : 1;
      if (is_number(args[0], neutral)) return args[1];
      if (is_number(args[1], neutral)) return args[0];
      break;
    }
    case Op::kSub:
    case Op::kDiv:
      if (is_number(args[1], node.op == Op::kSub ? 0 : 1)) return args[0];
      break;
    case Op::kAnd:
      for (size_t i = 0; i < 2 && node.type == DType::kBool; ++i) {
        if (is_constant(args[i])) return is_number(args[i], 0) ? args[i] : args[1 - i];
      }
      break;
    case Op::kSelect:
      if (is_constant(args[0])) return is_number(args[0], 0) ? args[2] : args[1];
      if (args[1] == args[2]) return args[1];
      break;
    default: break;
  }
  return std::nullopt;
}

Expr simplify_load(ExprNode node) {
  if (node.dim == 0) return constant_expr(node.type, {});
  for (size_t k = node.args.size(); k-- > 0;) {
    const std::optional<Dim> offset = as_dim(node.args[k]);
    if (!offset) continue;
    node.indices[node.axes[k]] = node.indices[node.axes[k]] + *offset;
    node.args.erase(node.args.begin() + static_cast<ptrdiff_t>(k));
    node.axes.erase(node.axes.begin() + static_cast<ptrdiff_t>(k));
  }
  return Expr(std::move(node));
}

}  // namespace

Expr::Expr(ExprNode node) {
  size_t hash = mix_hash(mix_hash(mix_hash(0, node.op), node.type), node.storage);
  hash = mix_hash(mix_hash(hash, std::bit_cast<uint64_t>(node.constant.real)), node.constant.integer);
  hash = mix_hash(mix_hash(hash, node.dim.hash()), node.buffer);
  for (const Dim index : node.indices) hash = mix_hash(hash, index.hash());
  for (const Expr& arg : node.args) hash = mix_hash(hash, arg->hash);
  node.hash = hash;
  node_ = std::make_shared<const ExprNode>(std::move(node));
}

bool Expr::operator==(const Expr& other) const {
  if (node_ == other.node_) return true;
  if (!node_ || !other.node_) return false;
  const ExprNode& a = *node_;
  const ExprNode& b = *other.node_;
  return a.hash == b.hash && a.op == b.op && a.type == b.type && a.storage == b.storage &&
         std::bit_cast<uint64_t>(a.constant.real) == std::bit_cast<uint64_t>(b.constant.real) &&
         a.constant.integer == b.constant.integer && a.dim == b.dim && a.buffer == b.buffer && a.indices == b.indices &&
         a.axes == b.axes && a.args == b.args;
}

Expr rebuild(ExprNode node) {
  if (node.op == Op::kLoad) return simplify_load(std::move(node));
  if (node.op == Op::kDim && node.dim.is_constant()) return integer_expr(node.dim.constant());
  if (node.op == Op::kRealDim && node.dim.is_constant()) return real_expr(real_value(node.dim.constant()), node.type);
  if (node.args.empty()) return Expr(std::move(node));
  for (const auto rule : {fold_constants, drop_identity, fold_positions}) {
    if (std::optional<Expr> simpler = rule(node)) return *simpler;
  }
  return Expr(std::move(node));
}

Expr constant_expr(DType type, Scalar value) { return Expr({.op = Op::kConstant, .type = type, .constant = value}); }

Expr real_expr(double value, DType type) {
  return constant_expr(type, {type == DType::kF32 ? static_cast<float>(value) : value});
}

Expr integer_expr(int64_t value) { return constant_expr(DType::kI64, {.integer = value}); }

Expr constant_like(const Expr& like, double value) { return cast(real_expr(value, DType::kF64), like->type); }

Expr dim_expr(Dim value) { return rebuild({.op = Op::kDim, .type = DType::kI64, .dim = value}); }

Expr real_dim_expr(Dim value, DType type) { return rebuild({.op = Op::kRealDim, .type = type, .dim = value}); }

Expr condition_expr(Dim condition) { return cast(dim_expr(condition), DType::kBool); }

Expr load_expr(BufferId buffer, DType storage, Dims indices, Dim guard) {
  return rebuild(
      {.op = Op::kLoad, .type = compute_type(storage), .dim = guard, .buffer = buffer, .indices = std::move(indices)});
}

Expr indirect_load_expr(BufferId buffer, DType storage, Dims indices, std::vector<size_t> axes,
                        std::vector<Expr> offsets) {
  return rebuild({.op = Op::kLoad,
                  .type = compute_type(storage),
                  .args = std::move(offsets),
                  .dim = 1,
                  .buffer = buffer,
                  .indices = std::move(indices),
                  .axes = std::move(axes)});
}

Expr result_expr(DType type) { return Expr({.op = Op::kResult, .type = type}); }

Expr apply(Op op, std::vector<Expr> args) {
  const DType operand_type = args.back()->type;
  for (size_t i = op == Op::kSelect ? 1 : 0; i < args.size(); ++i) {
    if (args[i]->type != operand_type) {
      fail("its operands have unlike types, {} and {}", name_of(args[i]->type), name_of(operand_type));
    }
  }
  if (is_float(operand_type) && (op == Op::kNot || op == Op::kAnd || op == Op::kOr || op == Op::kXor)) {
    fail("it works on bits, so it needs bool or integers, not real numbers");
  }
  const bool compares = op == Op::kLess || op == Op::kLessEqual || op == Op::kEqual;
  return rebuild({.op = op, .type = compares ? DType::kBool : operand_type, .args = std::move(args)});
}

Expr cast(const Expr& value, DType type) { return rebuild({.op = Op::kCast, .type = type, .args = {value}}); }

Expr narrow(const Expr& value, DType storage) {
  return rebuild({.op = Op::kNarrow, .type = value->type, .args = {value}, .storage = storage});
}

Expr select(const Expr& condition, const Expr& then, const Expr& otherwise) {
  return apply(Op::kSelect, {condition, then, otherwise});
}

void visit(const std::vector<Expr>& roots, const std::function<void(const Expr&)>& action) {
  std::unordered_set<Expr> seen;
  const std::function<void(const Expr&)> walk = [&](const Expr& expr) {
    if (seen.contains(expr)) return;
    for (const Expr& arg : expr->args) walk(arg);
    seen.insert(expr);
    action(expr);
  };
  for (const Expr& root : roots) walk(root);
}

std::vector<Expr> rewrite(const std::vector<Expr>& roots, const std::function<Expr(const Expr&)>& change) {
  std::unordered_map<Expr, Expr> done;
  std::unordered_set<Expr> shared;  // one object for each result keeps later comparisons shallow
  visit(roots, [&](const Expr& expr) {
    ExprNode node = *expr;
    for (Expr& arg : node.args) arg = done.at(arg);
    // Simplifying first could mix a part that is already changed into one that is not.
    const Expr plain(std::move(node));
    const Expr changed = change(plain);
    done.emplace(expr, *shared.insert(&*changed == &*plain ? rebuild(*plain) : changed).first);
  });
  std::vector<Expr> results;
  results.reserve(roots.size());
  for (const Expr& root : roots) results.push_back(done.at(root));
  return results;
}

std::vector<Expr> rewrite_dims(const std::vector<Expr>& roots, const std::function<Dim(Dim)>& change) {
  return rewrite(roots, [&](const Expr& expr) {
    if (expr->op != Op::kLoad && expr->op != Op::kDim && expr->op != Op::kRealDim) return expr;
    ExprNode node = *expr;
    for (Dim& index : node.indices) index = change(index);
    node.dim = change(node.dim);
    return rebuild(std::move(node));
  });
}

}  // namespace pliant
