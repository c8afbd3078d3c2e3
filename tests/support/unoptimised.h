#pragma once

#include "pliant/model.h"
#include "pliant/tensor.h"

namespace pliant::testing {

/// Interprets the plan as traced, with no pass and no back end involved.
Tensors run_unoptimised(const Model& model, const Tensors& inputs);

}  // namespace pliant::testing
