#pragma once

#include <string>
#include <vector>

#include "pliant/tensor.h"

namespace pliant::polygraphy {

/// A sentence for each output that fails Polygraphy's default test: an element is wrong if it is beyond both
/// tolerances, or NaN. An output that only one side has is passed over, unless they share none.
std::vector<std::string> mismatches(const Tensors& actual, const Tensors& expected, double atol, double rtol);

}  // namespace pliant::polygraphy
