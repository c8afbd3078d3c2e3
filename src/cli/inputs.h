#pragma once

#include <optional>

#include "cli/command.h"
#include "graph/graph.h"
#include "pliant/contract.h"

// The tensors that a command feeds to a graph.
namespace pliant::cli {

Option input_option();      ///< --input
Option input_set_option();  ///< INPUTS, as one .npz file

/// The arrays that --input names, and those that --value spells out.
Tensors given_inputs(const CommandLine& line, const Graph& graph);

/// `given`, and the arrays in a file. Unless they are `loaded` already, it is an .npz file.
Tensors with_input_set(Tensors given, const std::string& path, const std::optional<Tensors>& loaded = {});

/// A shape for every input: that of its tensor in `given`, else its --shape, else the declared one if that is fixed.
Shapes complete_shapes(const CommandLine& line, const Graph& graph, const Tensors& given);

/// Adds the inputs that `given` lacks: seeded noise in [0, 1) for floats, and zeros, which are valid indices, for the
/// other types.
Tensors complete_inputs(const Graph& graph, const Shapes& shapes, Tensors given);

/// A call whose shapes the model accepts. No memory has been spent on the inputs that were not given.
struct JudgedCall {
  Tensors given;
  Shapes shapes;
  /// Those of the inputs that set shapes.
  Values values;
};

/// From INPUTS, --input, --value and --shape. Throws ShapeError if the model refuses them.
JudgedCall judge_call(const CommandLine& line, const Contract& contract, const Graph& graph);

}  // namespace pliant::cli
