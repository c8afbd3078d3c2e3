#pragma once

#include "graph/graph.h"
#include "interop/report.h"
#include "interop/tensorrt_release.h"

// What a TensorRT release's ONNX parser accepts, by its documents.
namespace pliant::interop {

/// Adds what the release would refuse, or change without asking. It needs no operator to be one that pliant has.
void check_target(const Graph& graph, Release release, Report& report);

}  // namespace pliant::interop
