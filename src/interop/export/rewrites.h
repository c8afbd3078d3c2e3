#pragma once

#include <optional>

#include "interop/export/known_shapes.h"

// The steps of an export, in their order. `known` is of the graph that is passed with it.
namespace pliant::interop {

/// Puts the branch that all valid inputs take in place of its If. Nothing if there is no such If.
std::optional<Graph> inline_branches(const Graph& graph, const KnownShapes& known);

/// Replaces what follows from sizes alone by constants, or by 1-D arithmetic on the sizes of other tensors. A Cast
/// that changes nothing becomes an Identity.
Graph fold_sizes(const Graph& graph, const KnownShapes& known);

/// Writes LayerNormalization as the arithmetic that it stands for.
Graph spell_out_layer_norms(const Graph& graph, const KnownShapes& known);

void remove_identities(Graph& graph);

/// Makes constant indices int32 where ONNX allows it. A Slice's "to the end" becomes the end of int32.
void narrow_indices(Graph& graph);

}  // namespace pliant::interop
