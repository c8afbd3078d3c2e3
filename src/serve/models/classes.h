#pragma once

#include "serve/models/config.h"
#include "serve/models/inference.h"

namespace pliant::serve {

/// Triton's classification extension: the `count` largest scores of each row, or of the whole tensor if it has no rows.
Output best_classes(const TensorConfig& port, const Tensor& scores, bool has_rows, int64_t count);

}  // namespace pliant::serve
