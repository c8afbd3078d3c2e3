#pragma once

#include <string>

#include "graph/graph.h"

namespace pliant::interop {

/// The weight that would leave an input's axis one size even if the file left it free, as "axis 0 of the weight 'w'
/// (1024x768)". Empty if no weight does.
std::string weight_that_fixes(const Graph& graph, size_t input, size_t axis);

}  // namespace pliant::interop
