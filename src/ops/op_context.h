#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/fail.h"
#include "ops/tracer.h"

namespace pliant {

using Outputs = std::vector<Value>;

/// What an operator's definition reads its node through. A malformed node gives an error, never a stray read.
class OpContext {
 public:
  OpContext(Tracer& state, const Node& source, int version, std::vector<std::optional<Value>> inputs)
      : tracer(state), node(source), opset(version), inputs_(std::move(inputs)) {}

  bool has_input(size_t i) const { return i < inputs_.size() && inputs_[i].has_value(); }
  const Value& input(size_t i) const;
  /// Throws unless the input has at least this many axes.
  const Value& input(size_t i, size_t least_rank) const;
  /// All of them, and at least one.
  std::vector<Value> inputs() const;

  /// The elements of an input that sets a shape. Real Dims if its type is real. If they are data, the graph is cut
  /// here, and they are symbols in the next stage.
  const Dims& elements(size_t i) const;
  /// The same, for an input that must hold integers.
  const Dims& sizes(size_t i) const;
  /// A list that newer opsets take as input `i` and older ones as an attribute.
  std::optional<Dims> list(size_t i, std::string_view name) const;
  /// A list of axes from either place, each made non-negative.
  std::optional<std::vector<size_t>> axes(size_t i, size_t rank) const;

  bool has(std::string_view name) const { return node.attributes.contains(name); }
  template <typename T>
  const T& attribute(std::string_view name) const {
    const auto found = node.attributes.find(name);
    if (found == node.attributes.end()) fail("it lacks its attribute '{}'", name);
    if (!std::holds_alternative<T>(found->second)) fail("its attribute '{}' has the wrong type", name);
    return std::get<T>(found->second);
  }
  int64_t integer(std::string_view name, int64_t fallback) const;
  float real(std::string_view name, float fallback) const;
  std::string text(std::string_view name, const std::string& fallback) const;
  std::vector<int64_t> integers(std::string_view name, std::vector<int64_t> fallback = {}) const;
  /// The attribute "axis", made non-negative.
  size_t axis(int64_t fallback, size_t rank) const;

  Tracer& tracer;
  const Node& node;
  const int opset;

 private:
  std::vector<std::optional<Value>> inputs_;
};

size_t normalise_axis(int64_t axis, size_t rank);
/// The element type that ONNX numbers `code`.
DType onnx_type(int64_t code);
void expect_same_type(const Value& a, const Value& b);
void expect_real(const Value& value);

}  // namespace pliant
