#pragma once

#include "graph/graph.h"

namespace pliant {

/// The same network in the operators that stages run, down through its bodies:
/// - NonZero and its like become a padded result, a count, and a cut to that count;
/// - Scan becomes Loop;
/// - nodes that no output needs are dropped.
/// New nodes keep the name of the one that they stand for. Weights are shared, not copied.
Graph spell_out_for_stages(const Graph& graph);

}  // namespace pliant
