#pragma once

#include <span>
#include <unordered_map>
#include <vector>

#include "shape/dim.h"

namespace pliant::cpu {

/// A plan's Dims at one binding. What it builds goes into a pool of its own, so that the model's pool does not grow
/// with every shape that is run.
class Sizes {
 public:
  explicit Sizes(std::span<const int64_t> symbols) : symbols_(symbols) {}

  /// `dim` with its symbols replaced: a constant, unless it uses an index.
  Dim concrete(Dim dim);
  int64_t value(Dim dim) { return concrete(dim).constant(); }
  std::vector<int64_t> values(const Dims& dims);
  DimPool& pool() { return pool_; }

 private:
  std::span<const int64_t> symbols_;
  DimPool pool_;
  std::unordered_map<Dim, Dim> done_;
};

}  // namespace pliant::cpu
