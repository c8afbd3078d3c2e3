#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace pliant {

class DimPool;
struct DimNode;

enum class DimKind : uint8_t {
  kConstant,
  kSymbol,    // a size of an input, or a value that sets a shape; id() numbers it in its graph
  kIndex,     // a position along axis id() of a step, from 0 up to operands()[0]
  kSum,       // constant() + sum of coefficients()[i] * operands()[i]
  kProduct,   // of all operands
  kFloorDiv,  // rounds down; x / 0 is 0
  kMod,       // has the divisor's sign; x % 0 is x
  kMin,
  kMax,
  kBroadcast,  // the second operand if the first is 1, else the first
  kSelect,     // operands()[0] != 0 ? operands()[1] : operands()[2]
  kIsZero,     // these four give 0 or 1
  kIsNonNegative,
  kAnd,
  kOr,
  kReal,  // a floating-point step, id() is its RealOp: see real.h. Never depends on an index.
};

/// Inclusive bounds. The ends of int64 stand for "unbounded".
struct Interval {
  int64_t low = std::numeric_limits<int64_t>::min();
  int64_t high = std::numeric_limits<int64_t>::max();
};

/// An integer expression over symbols and indices: a size, a condition on sizes, or a position in a tensor.
/// Dims are simplified and interned as they are built, so == is cheap, and true only for the same expression.
/// A Dim is valid for as long as its pool.
class Dim {
 public:
  Dim(int64_t value = 0) : value_(value) {}  // NOLINT(google-explicit-constructor): a constant is the easy case
  explicit Dim(const DimNode* node) : node_(node) {}

  DimKind kind() const;
  bool is_constant() const { return node_ == nullptr; }
  /// A constant's value, or a sum's constant term.
  int64_t constant() const;
  int id() const;
  std::span<const Dim> operands() const;
  std::span<const int64_t> coefficients() const;
  Interval bounds() const;

  /// Bit k is set if the expression uses the index of axis k.
  uint64_t index_mask() const;
  bool has_index() const { return index_mask() != 0; }
  bool uses_axis(size_t axis) const { return ((index_mask() >> axis) & 1U) != 0; }
  /// Whether evaluating it needs any symbol's value. An index's extent does not count.
  bool has_symbol() const;

  const DimNode* node() const { return node_; }
  size_t hash() const;
  bool operator==(const Dim&) const = default;

 private:
  const DimNode* node_ = nullptr;
  int64_t value_ = 0;
};

using Dims = std::vector<Dim>;

struct DimNode {
  DimKind kind = DimKind::kConstant;
  int id = 0;
  int64_t constant = 0;
  Dims operands;
  std::vector<int64_t> coefficients;
  Interval bounds;
  uint64_t index_mask = 0;
  bool has_symbol = false;
  size_t hash = 0;  // of the structure, so that it orders operands alike in every run
  DimPool* pool = nullptr;
};

inline DimKind Dim::kind() const { return node_ != nullptr ? node_->kind : DimKind::kConstant; }
inline int64_t Dim::constant() const { return node_ != nullptr ? node_->constant : value_; }
inline int Dim::id() const { return node_ != nullptr ? node_->id : 0; }
inline std::span<const Dim> Dim::operands() const {
  return node_ != nullptr ? node_->operands : std::span<const Dim>();
}
inline std::span<const int64_t> Dim::coefficients() const {
  return node_ != nullptr ? node_->coefficients : std::span<const int64_t>();
}
inline Interval Dim::bounds() const { return node_ != nullptr ? node_->bounds : Interval{value_, value_}; }
inline uint64_t Dim::index_mask() const { return node_ != nullptr ? node_->index_mask : 0; }
inline bool Dim::has_symbol() const { return node_ != nullptr && node_->has_symbol; }
inline size_t Dim::hash() const { return node_ != nullptr ? node_->hash : static_cast<size_t>(value_); }

/// The largest size of one axis of an input.
constexpr int64_t kLargestAxis = (int64_t{1} << 31) - 1;
/// The most axes that a tensor or a step may have.
constexpr size_t kLargestRank = 32;

/// Owns Dims. It may be used from several threads.
class DimPool {
 public:
  DimPool();
  ~DimPool();

  Dim symbol(int id, Interval bounds = {1, kLargestAxis});
  /// The index that runs along `axis`; 0 if the extent is 1.
  Dim index(size_t axis, Dim extent);
  /// One index for each axis of `shape`.
  Dims indices(const Dims& shape);
  /// For the simplifier: stores a node as it is.
  Dim intern(DimNode node);

 private:
  struct Table;
  std::unique_ptr<Table> table_;
};

// Arithmetic saturates at the ends of int64, so that exporters' sentinels survive it.
Dim operator+(Dim a, Dim b);
Dim operator-(Dim a, Dim b);
Dim operator-(Dim a);
Dim operator*(Dim a, Dim b);
Dim floor_div(Dim a, Dim b);
Dim ceil_div(Dim a, Dim b);
/// Rounds towards zero, as C and ONNX's Div do.
Dim trunc_div(Dim a, Dim b);
Dim mod(Dim a, Dim b);
Dim min(Dim a, Dim b);
Dim max(Dim a, Dim b);
Dim broadcast(Dim a, Dim b);
Dim select(Dim condition, Dim then, Dim otherwise);
Dim product(std::span<const Dim> factors);

// Conditions are Dims that are 0 or 1.
Dim equal(Dim a, Dim b);
Dim less(Dim a, Dim b);
Dim less_equal(Dim a, Dim b);
Dim both(Dim a, Dim b);
Dim either(Dim a, Dim b);
Dim negate(Dim condition);

/// Sets `quotient` if `a` is a multiple of `b` by its very form.
bool divide_exactly(Dim a, Dim b, Dim& quotient);

/// Builds `dim`'s operation again over other operands.
Dim with_operands(Dim dim, std::span<const Dim> operands);

/// `name` spells a symbol; by default they are s0, s1... Indices are i0, i1...
std::string to_string(Dim dim, const std::function<std::string(int)>& name = nullptr);
std::string to_string(const Dims& dims, const std::function<std::string(int)>& name = nullptr);

}  // namespace pliant

template <>
struct std::hash<pliant::Dim> {
  size_t operator()(const pliant::Dim& dim) const { return dim.hash(); }
};
