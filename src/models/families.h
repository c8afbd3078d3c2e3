#pragma once

#include <vector>

#include "formats/checkpoint.h"
#include "graph/graph.h"

namespace pliant {

/// Throws unless the configuration is of a model family that pliant can build.
void check_family(const Config& config);

std::vector<Graph> build_graphs(const Checkpoint& checkpoint);

}  // namespace pliant
