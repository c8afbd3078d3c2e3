#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "plan/op.h"
#include "shape/dim.h"

namespace pliant {

using BufferId = int;
struct ExprNode;

/// A scalar expression over a step's indices. Immutable; == compares structure.
class Expr {
 public:
  Expr() = default;
  /// Stores the node as it is. The functions below also simplify.
  explicit Expr(ExprNode node);

  const ExprNode& operator*() const { return *node_; }
  const ExprNode* operator->() const { return node_.get(); }
  bool operator==(const Expr& other) const;

 private:
  std::shared_ptr<const ExprNode> node_;
};

struct ExprNode {
  Op op = Op::kConstant;
  DType type = DType::kF32;
  std::vector<Expr> args;
  Scalar constant;              // kConstant
  DType storage = DType::kF32;  // kNarrow
  Dim dim;                      // kDim and kRealDim: the value. kLoad: the guard
  BufferId buffer = -1;         // kLoad
  Dims indices;                 // kLoad
  std::vector<size_t> axes;     // kLoad: args[k], an int64, is added to indices[axes[k]]
  size_t hash = 0;
};

inline bool is_constant(const Expr& expr) { return expr->op == Op::kConstant; }

Expr constant_expr(DType type, Scalar value);
Expr real_expr(double value, DType type = DType::kF32);
Expr integer_expr(int64_t value);
/// `value` in the type of `like`.
Expr constant_like(const Expr& like, double value);
Expr dim_expr(Dim value);
Expr real_dim_expr(Dim value, DType type);
Expr condition_expr(Dim condition);
Expr load_expr(BufferId buffer, DType storage, Dims indices, Dim guard = 1);
/// A load whose position also depends on data.
Expr indirect_load_expr(BufferId buffer, DType storage, Dims indices, std::vector<size_t> axes,
                        std::vector<Expr> offsets);
Expr result_expr(DType type);

Expr apply(Op op, std::vector<Expr> args);
Expr cast(const Expr& value, DType type);
Expr narrow(const Expr& value, DType storage);
Expr select(const Expr& condition, const Expr& then, const Expr& otherwise);

inline Expr operator+(const Expr& a, const Expr& b) { return apply(Op::kAdd, {a, b}); }
inline Expr operator-(const Expr& a, const Expr& b) { return apply(Op::kSub, {a, b}); }
inline Expr operator*(const Expr& a, const Expr& b) { return apply(Op::kMul, {a, b}); }
inline Expr operator/(const Expr& a, const Expr& b) { return apply(Op::kDiv, {a, b}); }
inline Expr operator+(const Expr& a, double b) { return a + constant_like(a, b); }
inline Expr operator*(const Expr& a, double b) { return a * constant_like(a, b); }

/// Builds `node` again after its fields were changed, and simplifies it.
Expr rebuild(ExprNode node);

/// Calls `action` once for each distinct part of `roots`, operands first.
void visit(const std::vector<Expr>& roots, const std::function<void(const Expr&)>& action);
/// Rebuilds `roots` from the leaves up. `change` gets each part with its operands already rewritten.
std::vector<Expr> rewrite(const std::vector<Expr>& roots, const std::function<Expr(const Expr&)>& change);
/// Passes every Dim in `roots` through `change`.
std::vector<Expr> rewrite_dims(const std::vector<Expr>& roots, const std::function<Dim(Dim)>& change);

}  // namespace pliant

template <>
struct std::hash<pliant::Expr> {
  size_t operator()(const pliant::Expr& expr) const { return expr->hash; }
};
