#pragma once

#include <optional>
#include <unordered_map>

#include "shape/dim.h"

// Dims as positions in tensors.
namespace pliant {

/// Replaces parts of Dims, all at once, and simplifies the result. It remembers its work.
class Substitution {
 public:
  Substitution() = default;
  /// Replaces the index of axis k with `indices[k]`.
  static Substitution of_indices(Dims indices);

  void replace(Dim from, Dim to) { done_[from] = to; }
  Dim operator()(Dim dim);
  Dims operator()(const Dims& dims);

 private:
  std::optional<Dims> indices_;
  std::unordered_map<Dim, Dim> done_;
};

/// Joins digits again: (x / d) * d + x % d is x.
Dim join_digits(Dim position);

Dims dense_strides(const Dims& shape);
/// The row-major position of `indices` in `shape`. It undoes `unravel`.
Dim ravel(const Dims& indices, const Dims& shape);
Dims unravel(Dim position, const Dims& shape);
/// The indices in `from` of the element that is at `indices` after a reshape to `to`.
Dims reshape_indices(const Dims& indices, const Dims& to, const Dims& from);

/// base + sum of strides[k] * (index of axis k), where none of these depends on an index.
struct Affine {
  Dim base;
  Dims strides;
};
std::optional<Affine> as_affine(Dim position, size_t rank);

/// `position`'s step along `axis`, if it is the same everywhere.
std::optional<Dim> stride_along(Dim position, size_t axis);

/// A finer iteration space, in which some axes are split in two or more.
struct Refinement {
  Dims shape;
  /// The old indices in terms of the new ones.
  Dims old_indices;
  /// For each new axis, the old one that it is part of.
  std::vector<size_t> origin;
  /// False where a split axis was rounded up and the point lies outside the old space.
  Dim inside = 1;
};

struct RefineOptions {
  /// Bit k allows axis k to be split.
  uint64_t axes = ~uint64_t{0};
  /// Whether an axis may be split by something that does not divide it.
  bool round_up = false;
};

/// Splits axes wherever `positions` divide an index, so that as many of them as possible become affine.
Refinement refine(DimPool& pool, const Dims& shape, const Dims& positions, RefineOptions options = {});

}  // namespace pliant
