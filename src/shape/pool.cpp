#include <algorithm>
#include <array>
#include <mutex>
#include <unordered_set>

#include "base/fail.h"
#include "base/hash.h"
#include "shape/dim.h"
#include "shape/integer.h"
#include "shape/real.h"
#include "shape/terms.h"

namespace pliant {
namespace {

/// A product lists each factor, so squaring a size again and again would double it each time.
constexpr size_t kMostFactors = 1024;

bool is_unbounded(int64_t end) { return end == kLowest || end == kHighest; }

Interval add(Interval a, Interval b) {
  return {a.low == kLowest || b.low == kLowest ? kLowest : saturating_add(a.low, b.low),
          a.high == kHighest || b.high == kHighest ? kHighest : saturating_add(a.high, b.high)};
}

Interval multiply(Interval a, Interval b) {
  const auto corner = [](int64_t x, int64_t y) {
    if (x == 0 || y == 0 || (!is_unbounded(x) && !is_unbounded(y))) return saturating_mul(x, y);
    return (x < 0) != (y < 0) ? kLowest : kHighest;
  };
  const auto [low, high] =
      std::minmax({corner(a.low, b.low), corner(a.low, b.high), corner(a.high, b.low), corner(a.high, b.high)});
  return {low, high};
}

Interval hull(Interval a, Interval b) { return {std::min(a.low, b.low), std::max(a.high, b.high)}; }

Interval quotient_bounds(Interval a, Interval b) {
  if (b.low < 0) return {};
  const int64_t smallest = std::max<int64_t>(b.low, 1);
  const Interval bounds{a.low == kLowest ? kLowest : floor_quotient(a.low, a.low < 0 ? smallest : b.high),
                        a.high == kHighest ? kHighest : floor_quotient(a.high, a.high < 0 ? b.high : smallest)};
  return b.low == 0 ? hull(bounds, {0, 0}) : bounds;
}

Interval bounds_of(const DimNode& node) {
  std::array<Interval, 3> of;
  for (size_t i = 0; i < std::min(of.size(), node.operands.size()); ++i) of[i] = node.operands[i].bounds();
  switch (node.kind) {
    case DimKind::kConstant:
    case DimKind::kSymbol: return node.bounds;
    case DimKind::kIndex: return {0, of[0].high == kHighest ? kHighest : std::max<int64_t>(of[0].high, 1) - 1};
    case DimKind::kSum: {
      Interval sum{node.constant, node.constant};
      for (size_t i = 0; i < node.operands.size(); ++i) {
        sum = add(sum, multiply(node.operands[i].bounds(), {node.coefficients[i], node.coefficients[i]}));
      }
      return sum;
    }
    case DimKind::kProduct: {
      Interval result{1, 1};
      for (const Dim factor : node.operands) result = multiply(result, factor.bounds());
      return result;
    }
    case DimKind::kFloorDiv: return quotient_bounds(of[0], of[1]);
    case DimKind::kMod:
      if (of[1].low < 1) return of[1].low == 0 && of[0].low >= 0 ? Interval{0, of[0].high} : Interval{};
      return {0, std::min(of[1].high == kHighest ? kHighest : of[1].high - 1, of[0].low >= 0 ? of[0].high : kHighest)};
    case DimKind::kMin: return {std::min(of[0].low, of[1].low), std::min(of[0].high, of[1].high)};
    case DimKind::kMax: return {std::max(of[0].low, of[1].low), std::max(of[0].high, of[1].high)};
    case DimKind::kBroadcast: return hull(of[0], of[1]);
    case DimKind::kSelect: return hull(of[1], of[2]);
    case DimKind::kIsZero:
    case DimKind::kIsNonNegative:
    case DimKind::kAnd:
    case DimKind::kOr: return {0, 1};
    case DimKind::kReal: {
      const auto op = static_cast<RealOp>(node.id);
      return op == RealOp::kLess || op == RealOp::kEqual ? Interval{0, 1} : Interval{};
    }
  }
  return {};
}

struct NodeHash {
  size_t operator()(const DimNode& node) const { return node.hash; }
};

struct SameNode {
  bool operator()(const DimNode& a, const DimNode& b) const {
    return a.kind == b.kind && a.id == b.id && a.constant == b.constant && a.operands == b.operands &&
           a.coefficients == b.coefficients && a.bounds.low == b.bounds.low && a.bounds.high == b.bounds.high;
  }
};

}  // namespace

struct DimPool::Table {
  std::mutex mutex;
  std::unordered_set<DimNode, NodeHash, SameNode> nodes;
};

DimPool::DimPool() : table_(std::make_unique<Table>()) {}
DimPool::~DimPool() = default;

Dim DimPool::symbol(int id, Interval bounds) { return intern({.kind = DimKind::kSymbol, .id = id, .bounds = bounds}); }

Dim DimPool::index(size_t axis, Dim extent) {
  if (axis >= 64) fail("a step has more than 64 axes");
  if (extent == 1) return 0;
  return intern({.kind = DimKind::kIndex, .id = static_cast<int>(axis), .operands = {extent}});
}

Dims DimPool::indices(const Dims& shape) {
  Dims result;
  result.reserve(shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) result.push_back(index(axis, shape[axis]));
  return result;
}

Dim DimPool::intern(DimNode node) {
  if (node.kind == DimKind::kProduct && node.operands.size() > kMostFactors)
    fail("a size is a product of more than {} others", kMostFactors);
  node.pool = this;
  node.bounds = bounds_of(node);
  node.hash = mix_hash(mix_hash(mix_hash(0, node.kind), node.id), node.constant);
  node.has_symbol = node.kind == DimKind::kSymbol;
  node.index_mask = node.kind == DimKind::kIndex ? uint64_t{1} << node.id : 0;
  for (const Dim operand : node.operands) {
    node.hash = mix_hash(node.hash, operand.hash());
    node.has_symbol = node.has_symbol || (operand.has_symbol() && node.kind != DimKind::kIndex);
    node.index_mask |= operand.index_mask();
  }
  for (const int64_t coefficient : node.coefficients) node.hash = mix_hash(node.hash, coefficient);
  const std::lock_guard lock(table_->mutex);
  return Dim(&*table_->nodes.insert(std::move(node)).first);
}

Dim make_node(DimKind kind, Dims operands, int id) {
  const auto symbolic = std::find_if(operands.begin(), operands.end(), [](Dim dim) { return !dim.is_constant(); });
  DimPool* pool = symbolic->node()->pool;
  return pool->intern({.kind = kind, .id = id, .operands = std::move(operands)});
}

bool comes_before(Dim a, Dim b) {
  // Indices and symbols go first and in their own order, so that formulas read naturally.
  const auto key = [](Dim dim) { return std::tuple(!dim.has_index(), dim.kind(), dim.id(), dim.hash(), dim.node()); };
  return key(a) < key(b);
}

}  // namespace pliant
