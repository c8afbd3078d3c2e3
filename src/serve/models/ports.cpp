#include "serve/models/ports.h"

#include <algorithm>
#include <cmath>

#include "base/element.h"
#include "base/fail.h"
#include "base/text.h"
#include "interop/plain_text.h"
#include "serve/models/classes.h"

namespace pliant::serve {
namespace {

constexpr int64_t kAnySize = -1;

bool rows_come_first(const std::vector<PortDescription>& ports) {
  return !ports.empty() && std::ranges::all_of(ports, [](const PortDescription& port) {
    return !port.axes.empty() && port.axes[0].is_batch;
  });
}

/// A config may ask for a narrower type than the model's. That may cost digits, but not a number's size.
Tensor converted_within_range(const std::string& name, const Tensor& tensor, DType type) {
  Tensor result = tensor.converted(type);
  for (int64_t i = 0; type != tensor.type() && i < tensor.count(); ++i) {
    const double before = read_real(tensor.type(), tensor.data(), i);
    const double after = read_real(type, result.data(), i);
    if (is_float(type) ? std::isfinite(before) && !std::isfinite(after) : before != after) {
      fail("'{}' holds {}, which is beyond {}: give it the model's own data_type in config.pbtxt", name, before,
           name_of(type));
    }
  }
  return result;
}

void complete(std::vector<TensorConfig>& tensors, const std::vector<PortDescription>& ports, bool has_batch_axis) {
  const bool lists_none = tensors.empty();
  for (const PortDescription& port : ports) {
    if (lists_none) {
      Shape& dims = tensors.emplace_back(TensorConfig{.name = port.name}).dims;
      for (size_t axis = has_batch_axis ? 1 : 0; axis < port.axes.size(); ++axis)
        dims.push_back(port.axes[axis].size.value_or(kAnySize));
    }
    const auto tensor = std::ranges::find(tensors, port.name, &TensorConfig::name);
    if (tensor == tensors.end()) continue;
    if (!tensor->type) tensor->type = port.type;
    // Triton has no scalars, so a config spells one as [1].
    if (port.axes.empty() && tensor->dims == Shape{1} && !tensor->reshape) tensor->reshape = Shape{};
  }
}

std::vector<std::string> names_of(const std::vector<TensorConfig>& tensors) {
  std::vector<std::string> names;
  for (const TensorConfig& tensor : tensors) names.push_back(tensor.name);
  return names;
}

const TensorConfig& port_named(const std::string& name, const std::vector<TensorConfig>& ports, std::string_view side,
                               const std::string& model) {
  const auto port = std::ranges::find(ports, name, &TensorConfig::name);
  if (port != ports.end()) return *port;
  fail("unexpected inference {} '{}' for model '{}', which has {}{}", side, name, model,
       ports.empty() ? "none" : quoted_list(names_of(ports)), suggestion(name, names_of(ports)));
}

}  // namespace

Ports::Ports(ModelConfig config, const Description& description, int64_t usual_batch)
    : config_(std::move(config)), states_shapes_(!config_.leaves_shapes_open()) {
  if (!config_.max_batch_size) {
    const bool batches = !states_shapes_ && rows_come_first(description.inputs) && rows_come_first(description.outputs);
    config_.max_batch_size = batches ? usual_batch : 0;
  }
  complete(config_.inputs, description.inputs, has_batch_axis());
  complete(config_.outputs, description.outputs, has_batch_axis());
  for (const PortDescription& input : description.inputs) model_types_[input.name] = input.type;
}

Shape Ports::whole_shape(const TensorConfig& tensor) const {
  Shape shape = tensor.dims;
  if (has_batch_axis()) shape.insert(shape.begin(), kAnySize);
  return shape;
}

void Ports::check_names_and_types(const Inference& request) const {
  for (const auto& [name, tensor] : request.inputs) {
    const DType type = *port_named(name, config_.inputs, "input", config_.name).type;
    if (tensor.type() == type) continue;
    fail("inference input '{}' data-type is '{}', but model '{}' expects '{}'", name, datatype_name(tensor.type()),
         config_.name, datatype_name(type));
  }
  for (const TensorConfig& port : config_.inputs) {
    if (request.inputs.contains(port.name)) continue;
    fail("the input '{}' is missing: model '{}' takes {}", port.name, config_.name,
         quoted_list(names_of(config_.inputs)));
  }
  for (const WantedOutput& output : request.outputs) {
    port_named(output.name, config_.outputs, "output", config_.name);
    if (std::ranges::count(request.outputs, output.name, &WantedOutput::name) > 1) {
      fail("the output '{}' is asked for twice", output.name);
    }
  }
}

Tensors Ports::model_inputs(const Tensors& inputs) const {
  Tensors seen;
  for (const TensorConfig& port : config_.inputs) {
    Tensor& tensor = seen[port.name] =
        converted_within_range(port.name, inputs.at(port.name), model_types_.at(port.name));
    if (!port.reshape) continue;
    check_shape(port, tensor.shape());
    tensor = tensor.reshaped(reshaped(tensor.shape(), port.dims, *port.reshape));
  }
  return seen;
}

void Ports::check_shapes(const Tensors& inputs) const {
  for (size_t i = 0; i < config_.inputs.size() && states_shapes_; ++i) {
    const TensorConfig& port = config_.inputs[i];
    const Shape& shape = inputs.at(port.name).shape();
    check_shape(port, shape);
    if (has_batch_axis() && shape[0] > *config_.max_batch_size) {
      fail("inference request batch-size must be <= {} for '{}', as its config says, and '{}' has {}",
           *config_.max_batch_size, config_.name, port.name, shape[0]);
    }
  }
}

void Ports::check_shape(const TensorConfig& port, const Shape& shape) const {
  const Shape expected = whole_shape(port);
  if (std::ranges::equal(expected, shape, [](int64_t want, int64_t got) { return want == kAnySize || want == got; })) {
    return;
  }
  fail("unexpected shape for input '{}' for model '{}'. Expected {}, got {}. It is the model's config that says so",
       port.name, config_.name, interop::bracketed(expected), interop::bracketed(shape));
}

Shape Ports::reshaped(const Shape& shape, const Shape& from, const Shape& to) const {
  const size_t skipped = has_batch_axis() ? 1 : 0;
  Shape result(shape.begin(), shape.begin() + static_cast<ptrdiff_t>(skipped));
  size_t axis = 0;
  for (const int64_t size : to) {
    while (size == kAnySize && from.at(axis) != kAnySize) ++axis;
    result.push_back(size == kAnySize ? shape.at(skipped + axis++) : size);
  }
  return result;
}

std::vector<Output> Ports::client_outputs(const Tensors& outputs, const std::vector<WantedOutput>& wanted) const {
  std::vector<Output> given;
  const auto give = [&](const TensorConfig& port, int64_t classes) {
    Tensor tensor = converted_within_range(port.name, outputs.at(port.name), *port.type);
    if (port.reshape) tensor = tensor.reshaped(reshaped(tensor.shape(), *port.reshape, port.dims));
    given.push_back(classes > 0 ? best_classes(port, tensor, has_batch_axis(), classes)
                                : Output{port.name, tensor.shape(), tensor});
  };
  for (const WantedOutput& each : wanted)
    give(port_named(each.name, config_.outputs, "output", config_.name), each.classes);
  for (size_t i = 0; i < config_.outputs.size() && wanted.empty(); ++i) give(config_.outputs[i], 0);
  return given;
}

}  // namespace pliant::serve
