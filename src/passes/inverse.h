#pragma once

#include <optional>

#include "shape/index_map.h"

namespace pliant {

/// Finds who reads an element, where each element of a buffer is read at most once: a permutation, perhaps cropped.
class Inverse {
 public:
  /// `position` is a function of the indices of `shape`, in a buffer of `count` elements.
  static std::optional<Inverse> of(DimPool& pool, const Dims& shape, Dim position, Dim count);

  struct Reader {
    Dims indices;
    /// False for an element that nobody reads.
    Dim exists;
  };
  Reader reader_of(Dim position) const;

 private:
  Refinement space_;
  std::vector<size_t> digits_;  // the axes of space_, from the greatest stride to the least
};

}  // namespace pliant
