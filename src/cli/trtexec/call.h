#pragma once

#include "cli/inputs.h"

namespace pliant::cli::trtexec {

/// Each input's shape is that of --shapes, else the profile's opt, else the same from `saved`, the flags that the
/// engine was built with, else the smallest that works. The tensors are those of --loadInputs, and of the inputs whose
/// values set a shape. Throws ShapeError if the model refuses them.
JudgedCall choose_call(const CommandLine& flags, const CommandLine& saved, const Contract& contract,
                       const Graph& graph);

}  // namespace pliant::cli::trtexec
