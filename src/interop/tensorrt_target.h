#pragma once

#include <string>
#include <vector>

#include "graph/graph.h"
#include "interop/report.h"

// What a TensorRT release's ONNX parser accepts, by its documents.
namespace pliant::interop {

enum class Release : uint8_t { kV84, kV86, kV10 };

/// From "tensorrt-8.4". Throws for a release that pliant does not know.
Release release_named(const std::string& name);
/// A sentence that says where the findings come from.
std::string source_of(Release release);

/// Adds what the release would refuse, or change without asking. It needs no operator to be one that pliant has.
void check_target(const Graph& graph, Release release, Report& report);

}  // namespace pliant::interop
