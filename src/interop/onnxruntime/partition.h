#pragma once

#include "interop/onnxruntime/host_graph.h"

namespace pliant::ort {

/// Places in HostGraph::nodes, in rising order.
using Group = std::vector<size_t>;

/// The nodes that pliant can run, in as few groups as it finds. No path leaves a group and comes back to it.
/// Every other node is given its obstacle.
std::vector<Group> partition(HostGraph& host);

}  // namespace pliant::ort
