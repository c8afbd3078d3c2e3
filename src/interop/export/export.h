#pragma once

#include <map>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "interop/tensorrt_release.h"
#include "pliant/contract.h"

// A graph rewritten for runtimes that are poor at shape arithmetic.
namespace pliant::interop {

/// What an export fixes for good.
struct Pins {
  Shapes shapes;
  /// Single axes, by the names that a description of the contract gives them.
  std::map<std::string, int64_t> sizes;
  /// Such an input becomes a constant.
  Values values;
};

struct Exported {
  /// It gives the same outputs as the original for every input that the original accepts, and that is not empty.
  Graph graph;
  /// The true types and shapes of the values inside it.
  std::vector<Port> annotations;
  /// What its user should know, a line each.
  std::vector<std::string> notes;
};

/// Throws ShapeError if the graph refuses the pins. With a `target` it also replaces what it can of the operators that
/// the release lacks, and notes what would still be refused.
Exported export_graph(const Contract& contract, const Pins& pins, std::optional<Release> target);

}  // namespace pliant::interop
