#pragma once

#include <vector>

#include "formats/checkpoint.h"
#include "graph/graph.h"

namespace pliant {

/// Throws unless the configuration is of a model family that pliant can build.
void check_family(const Config& config);

/// The family is the one that config.json names, or without one, the one that knows the weights' names. The asset
/// "family" is set to it.
std::vector<Graph> build_graphs(Checkpoint& checkpoint);

}  // namespace pliant
