#pragma once

#include <string>

#include "pliant/tensor.h"

namespace pliant {

/// How far a tensor is from the one that it should be.
struct Difference {
  /// For reals, the largest difference over the largest expected magnitude. For other types, the share of elements
  /// that differ. Infinite if there is a `fault`.
  double error = 0;
  /// What no tolerance excuses: "NaN in 3 of 64 elements". Empty if there is nothing of the kind.
  std::string fault;
  /// The largest finite magnitude among the expected reals.
  double largest = 0;
  bool baseline_has_nan = false;
};

/// A NaN is a fault even where it is expected. An infinity is one only where it is not.
Difference difference(const Tensor& actual, const Tensor& expected);

}  // namespace pliant
