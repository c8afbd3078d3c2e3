#pragma once

#include <string>

#include "graph/model_data.h"

namespace pliant::testing {

/// Multiples of 1/8 from -1 to 1, the same on every platform. Their products and sums are exact.
Tensor eighths(const Shape& shape, uint32_t seed);

/// What format_1.pliant holds, so it must never change. The graphs 'main' and 'product' run, and share a weight.
/// 'kinds' has every kind of attribute, element and declared shape.
ModelData sample_model();

/// All of a model as text, to the last bit of each number.
std::string spelled_out(const ModelData& model);

}  // namespace pliant::testing
