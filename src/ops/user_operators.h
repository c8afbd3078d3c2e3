#pragma once

#include "ops/registry.h"
#include "pliant/plugin.h"

// The operators of pliant/plugin.h, as the tracer sees them.
namespace pliant {

Operator as_operator(SubgraphOperator subgraph);
Operator as_operator(KernelOperator kernel);

}  // namespace pliant
