#include "cli/inputs.h"

#include <algorithm>
#include <cstring>
#include <random>

#include "base/fail.h"
#include "base/file.h"
#include "base/text.h"
#include "cli/options.h"
#include "contract/graph_contract.h"
#include "formats/npy.h"

namespace pliant::cli {
namespace {

std::optional<Shape> fixed_shape(const Port& input) {
  if (!input.shape) return std::nullopt;
  Shape shape;
  for (const DeclaredAxis& axis : *input.shape) {
    if (!axis.size) return std::nullopt;
    shape.push_back(*axis.size);
  }
  return shape;
}

std::string declared_shape(const Port& input) {
  if (!input.shape) return "of any rank";
  std::vector<std::string> axes;
  for (const DeclaredAxis& axis : *input.shape) {
    axes.push_back(axis.size ? std::to_string(*axis.size) : axis.name.empty() ? "?" : axis.name);
  }
  return "[" + join(axes, ", ") + "]";
}

Tensor spelled_out(const Port& input, const std::vector<double>& values, const Shapes& shapes) {
  const auto count = static_cast<int64_t>(values.size());
  const Shape shape = shapes.contains(input.name) ? shapes.at(input.name) : fixed_shape(input).value_or(Shape{count});
  if (element_count(shape) != count) {
    fail("--value gives '{}' {} values, but its shape {} holds {}", input.name, count, to_string(shape),
         element_count(shape));
  }
  const Tensor tensor = Tensor::of(shape, values).converted(input.type);
  const Tensor kept = tensor.converted(DType::kF64);
  if (!is_float(input.type) && !std::ranges::equal(kept.values<double>(), values)) {
    fail("--value gives '{}' numbers that its type, {}, cannot hold", input.name, name_of(input.type));
  }
  return tensor;
}

/// A long input repeats a stretch of noise whose length is prime, so that no two rows are alike.
Tensor noise(DType type, const Shape& shape, std::mt19937& random) {
  constexpr int64_t kPeriod = 65521;
  Tensor stretch(DType::kF32, {kPeriod});
  std::uniform_real_distribution<float> uniform(0, 1);
  for (float& value : stretch.values<float>()) value = is_float(type) ? uniform(random) : 0;
  stretch = stretch.converted(type);

  Tensor tensor(type, shape);
  for (size_t at = 0; at < tensor.bytes(); at += stretch.bytes()) {
    std::memcpy(static_cast<char*>(tensor.data()) + at, stretch.data(), std::min(stretch.bytes(), tensor.bytes() - at));
  }
  return tensor;
}

}  // namespace

Option input_option() {
  return {.names = "--input",
          .value = "[NAME=]FILE.npy",
          .help = "An input's array; repeat it for each input",
          .repeatable = true};
}

Option input_set_option() { return {.names = "INPUTS", .help = "An .npz file of inputs by name"}; }

Tensors given_inputs(const CommandLine& line, const Graph& graph) {
  const std::vector<std::string> names = input_names(graph);
  Tensors tensors;
  for (const auto& [name, path] : by_input(line, "--input", names)) tensors[name] = read_npy(path);
  const Shapes shapes = given_shapes(line, names);
  const auto values = given_values(line, names);
  for (const Port& input : graph.inputs) {
    if (!values.contains(input.name)) continue;
    if (tensors.contains(input.name)) fail("'{}' is given by both --input and --value", input.name);
    tensors[input.name] = spelled_out(input, values.at(input.name), shapes);
  }
  return tensors;
}

Tensors with_input_set(Tensors given, const std::string& path, const std::optional<Tensors>& loaded) {
  if (path.ends_with(".npy")) fail("{0} holds one array; pass it as --input [NAME=]{0}", path);
  for (const auto& [name, tensor] : loaded ? *loaded : read_npz(path)) {
    if (!given.emplace(name, tensor).second) fail("'{}' is in {} and in an option too", name, path);
  }
  return given;
}

Shapes complete_shapes(const CommandLine& line, const Graph& graph, const Tensors& given) {
  const std::vector<std::string> names = input_names(graph);
  Shapes shapes = given_shapes(line, names);
  for (const auto& [name, tensor] : given) {
    // Else a mistyped name would show only as a shape that is missing.
    if (std::ranges::count(names, name) == 0 && !graph.weights.contains(name)) {
      fail("the model has no input '{}'; it takes {}{}", name, names.empty() ? "none" : quoted_list(names),
           suggestion(name, names));
    }
    const Shape& shape = shapes.emplace(name, tensor.shape()).first->second;
    if (shape != tensor.shape()) {
      fail("--shape says that '{}' is {}, but its array is {}", name, to_string(shape), to_string(tensor.shape()));
    }
  }
  for (const Port& input : graph.inputs) {
    if (shapes.contains(input.name)) continue;
    const std::optional<Shape> shape = fixed_shape(input);
    if (!shape) fail("'{0}' is {1}; give its sizes with --shape {0}=...", input.name, declared_shape(input));
    shapes[input.name] = *shape;
  }
  return shapes;
}

Tensors complete_inputs(const Graph& graph, const Shapes& shapes, Tensors given) {
  std::mt19937 random(0);
  for (const Port& input : graph.inputs) {
    if (!given.contains(input.name)) given[input.name] = noise(input.type, shapes.at(input.name), random);
  }
  return given;
}

JudgedCall judge_call(const CommandLine& line, const Contract& contract, const Graph& graph) {
  JudgedCall call{.given = given_inputs(line, graph)};
  if (const std::string path = line.text("INPUTS"); !path.empty()) {
    if (!path_exists(path) && extension_of(path).empty())
      fail("did not expect '{}': only an .npz file may follow the model, and a shape goes after --shape", path);
    call.given = with_input_set(std::move(call.given), path);
  }
  call.shapes = complete_shapes(line, graph, call.given);
  for (const std::string& name : contract.details().value_inputs()) {
    if (!call.given.contains(name)) continue;
    const Tensor reals = call.given.at(name).converted(DType::kF64);
    call.values[name].assign(reals.values<double>().begin(), reals.values<double>().end());
  }
  Verdict verdict = contract.check(call.shapes, call.values);
  if (!verdict.ok()) throw ShapeError(std::move(verdict));
  return call;
}

}  // namespace pliant::cli
