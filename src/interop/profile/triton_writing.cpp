#include "interop/profile/triton_writing.h"

#include <fmt/core.h>

#include <algorithm>

#include "interop/plain_text.h"
#include "interop/triton_types.h"

namespace pliant::interop {

std::string dims_fields(Shape shape, bool batches, std::string_view separator) {
  if (batches) shape.erase(shape.begin());
  if (!batches && shape.empty()) shape = {1};
  return shape.empty() ? fmt::format("dims: [1]{}reshape: {{ shape: [] }}", separator)
                       : "dims: " + bracketed(shape, ", ");
}

std::string port_block(std::string_view side, const PortDescription& port, const Shape& shape, bool batches) {
  return fmt::format("{} {{\n  name: {}\n  data_type: {}\n  {}\n}}\n", side, string_literal(port.name),
                     config_type_name(port.type), dims_fields(shape, batches, "\n  "));
}

Shape open_shape(const PortDescription& port) {
  Shape shape;
  for (const AxisDescription& axis : port.axes) shape.push_back(axis.size.value_or(kAnySize));
  return shape;
}

std::string batch_obstacle(const Graph& graph, const Description& description) {
  for (const Port& input : graph.inputs) {
    if (input.shape->empty() || (*input.shape)[0].size)
      return fmt::format("'{}' is {}", input.name, declared_text(input));
  }
  for (const PortDescription& output : description.outputs) {
    if (output.axes.empty() || output.axes[0].size)
      return fmt::format("'{}' is {}", output.name, bracketed(open_shape(output), ", "));
  }
  return "";
}

bool rows_never_mix(const Description& description) {
  return std::ranges::all_of(
      description.inputs, [](const PortDescription& input) { return !input.axes.empty() && input.axes[0].is_batch; });
}

std::string write_triton_config(const Contract& contract, const RangeFitter& fitter, const Box& box) {
  const Signature& signature = fitter.signature();
  const Description description = contract.describe();
  const bool batches = !description.inputs.empty() && batch_obstacle(signature.graph(), description).empty() &&
                       rows_never_mix(description);
  std::string config =
      fmt::format("backend: \"onnxruntime\"\nmax_batch_size: {}\n", batches ? signature.shape_at(0, box[kMax])[0] : 0);
  for (size_t input = 0; input < description.inputs.size(); ++input) {
    Shape shape = signature.shape_at(input, box[kMin]);
    const Shape largest = signature.shape_at(input, box[kMax]);
    for (size_t axis = 0; axis < shape.size(); ++axis)
      shape[axis] = shape[axis] == largest[axis] ? shape[axis] : kAnySize;
    config += port_block("input", description.inputs[input], shape, batches);
  }
  for (const PortDescription& output : description.outputs)
    config += port_block("output", output, open_shape(output), batches);
  config.pop_back();
  return config;
}

}  // namespace pliant::interop
