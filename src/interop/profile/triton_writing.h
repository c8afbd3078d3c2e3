#pragma once

#include <string>
#include <string_view>

#include "interop/profile/range_fitter.h"
#include "pliant/contract.h"

// Writes Triton's config.pbtxt for a model, whole or in parts.
namespace pliant::interop {

constexpr int64_t kAnySize = -1;

/// With -1 for each axis that can vary.
Shape open_shape(const PortDescription& port);
/// Why Triton cannot treat axis 0 of every input and output as the batch; empty if it can.
std::string batch_obstacle(const Graph& graph, const Description& description);
bool rows_never_mix(const Description& description);

/// Triton's dims leave out the batch axis and cannot be empty. With no batch axis, nor can a reshape.
std::string dims_fields(Shape shape, bool batches, std::string_view separator);
/// `side` is "input" or "output".
std::string port_block(std::string_view side, const PortDescription& port, const Shape& shape, bool batches);

/// A config for the ONNX Runtime back end. An axis is fixed in it where `box` gives it one size.
std::string write_triton_config(const Contract& contract, const RangeFitter& fitter, const Box& box);

}  // namespace pliant::interop
