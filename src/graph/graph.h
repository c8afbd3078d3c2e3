#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <variant>
#include <vector>

#include "pliant/tensor.h"

namespace pliant {

struct Graph;

using Attribute = std::variant<int64_t, float, std::string, Tensor, std::vector<int64_t>, std::vector<float>,
                               std::vector<std::string>, std::shared_ptr<const Graph>>;
using Attributes = std::map<std::string, Attribute, std::less<>>;

/// An operator, under its ONNX name. An empty input or output name is an absent one.
struct Node {
  /// Never empty: the builder names a node that has no name.
  std::string name;
  std::string op;
  /// Empty for ONNX's own operators.
  std::string domain;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  Attributes attributes;
};

/// An axis as a file declares it: a fixed size, or a free one that may have a name.
struct DeclaredAxis {
  std::optional<int64_t> size;
  std::string name;
};

/// An input or output. An output's shape is only a hint.
struct Port {
  std::string name;
  DType type = DType::kF32;
  /// Absent if even the rank is unknown.
  std::optional<std::vector<DeclaredAxis>> shape;
};

/// A network as it was imported. Every node comes after those that it reads.
struct Graph {
  std::string name;
  /// The version of ONNX's operator set.
  int opset = 17;
  /// Never holds a weight.
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<Node> nodes;
  /// Host tensors, often inside a mapped file, and then not always aligned to their element size.
  std::unordered_map<std::string, Tensor> weights;
};

}  // namespace pliant
