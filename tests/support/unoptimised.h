#pragma once

#include <optional>

#include "passes/passes.h"
#include "pliant/model.h"
#include "pliant/tensor.h"

namespace pliant::testing {

/// Interprets the model's plan after the given passes.
Tensors interpret_model(const Model& model, const Tensors& inputs, const std::optional<PassOptions>& passes);

/// Interprets the plan as traced, with no pass and no back end involved.
inline Tensors run_unoptimised(const Model& model, const Tensors& inputs) {
  return interpret_model(model, inputs, std::nullopt);
}

}  // namespace pliant::testing
