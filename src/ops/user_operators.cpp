#include "ops/user_operators.h"

#include <algorithm>

#include "ops/routines.h"

namespace pliant {

struct SizeAccess {
  static Dim dim(Size size) {
    return size.fixed() ? Dim(size.value_) : Dim(static_cast<const DimNode*>(size.expression_));
  }
  static Size size(Dim dim) {
    Size result(dim.is_constant() ? dim.constant() : 0);
    result.expression_ = dim.node();
    return result;
  }
};

Size operator+(Size a, Size b) { return SizeAccess::size(SizeAccess::dim(a) + SizeAccess::dim(b)); }
Size operator-(Size a, Size b) { return SizeAccess::size(SizeAccess::dim(a) - SizeAccess::dim(b)); }
Size operator*(Size a, Size b) { return SizeAccess::size(SizeAccess::dim(a) * SizeAccess::dim(b)); }
Size operator/(Size a, Size b) {
  if (SizeAccess::dim(b) == Dim()) fail("its shape rule divides by 0");
  return SizeAccess::size(floor_div(SizeAccess::dim(a), SizeAccess::dim(b)));
}
Size smaller_of(Size a, Size b) { return SizeAccess::size(min(SizeAccess::dim(a), SizeAccess::dim(b))); }
Size larger_of(Size a, Size b) { return SizeAccess::size(max(SizeAccess::dim(a), SizeAccess::dim(b))); }

namespace {

constexpr int kSubgraphOpset = 21;

NodeAttributes attributes_of(const Node& node) {
  NodeAttributes attributes;
  for (const auto& [name, attribute] : node.attributes) {
    std::visit(
        [&, &key = name]<typename T>(const T& value) {
          if constexpr (std::is_same_v<T, std::shared_ptr<const Graph>>) {
            fail_unsupported("a graph as the attribute '{}' of a registered operator", key);
          } else {
            attributes.values.emplace(key, value);
          }
        },
        attribute);
  }
  return attributes;
}

/// Traces each operator as it is added.
class TracedSubgraph final : public Subgraph {
 public:
  explicit TracedSubgraph(OpContext& op) : op_(op), attributes_(attributes_of(op.node)) {
    for (size_t i = 0; i < op.node.inputs.size(); ++i) inputs_.push_back(op.has_input(i) ? add(op.input(i)) : Value{});
  }

  const NodeAttributes& attributes() const override { return attributes_; }
  const std::vector<Value>& inputs() const override { return inputs_; }
  Value constant(const Tensor& tensor) override {
    if (tensor.location().kind != Location::kHost) fail("its subgraph has a constant that is not on the host");
    const Tensor copy(tensor.type(), tensor.shape());  // the plan outlives memory that the caller only lent
    std::copy_n(static_cast<const std::byte*>(tensor.data()), tensor.bytes(), static_cast<std::byte*>(copy.data()));
    return add(op_.tracer.constant(copy));
  }

  std::vector<Value> op_with_outputs(const std::string& name, size_t count, const std::vector<Value>& operands,
                                     const std::map<std::string, NodeAttributes::Value>& attributes) override {
    Node node{op_.node.name, name, "", {}, std::vector<std::string>(count, "output")};
    for (const auto& [key, attribute] : attributes)
      node.attributes[key] = std::visit([](const auto& value) { return Attribute(value); }, attribute);
    const Operator* function = name != op_.node.op ? find_operator(node) : nullptr;
    if (function == nullptr) fail("its subgraph cannot use the operator '{}'", name);
    std::vector<std::optional<pliant::Value>> given;
    for (const Value operand : operands) {
      given.push_back(operand.number < 0 ? std::nullopt : std::optional(traced(operand)));
      node.inputs.emplace_back(given.back() ? "input" : "");
    }
    OpContext context(op_.tracer, node, kSubgraphOpset, std::move(given));
    const Outputs results = (*function)(context);
    if (count == 0 || count > results.size()) fail("its subgraph asks {} for {} outputs", name, count);
    std::vector<Value> outputs;
    for (size_t i = 0; i < count; ++i) outputs.push_back(add(results[i]));
    return outputs;
  }

  const pliant::Value& traced(Value value) const {
    if (value.number < 0 || value.number >= std::ssize(values_))
      fail("its subgraph uses a value that it does not have");
    return values_[static_cast<size_t>(value.number)];
  }

 private:
  Value add(pliant::Value value) {
    values_.push_back(std::move(value));
    return {static_cast<int>(values_.size()) - 1};
  }

  OpContext& op_;
  NodeAttributes attributes_;
  std::vector<pliant::Value> values_;
  std::vector<Value> inputs_;
};

class TracedShapeRule final : public ShapeRule {
 public:
  TracedShapeRule(OpContext& op, const std::vector<Value>& values)
      : tracer_(op.tracer), values_(values), attributes_(attributes_of(op.node)) {
    for (const Value& value : values) {
      inputs_.push_back({value.type});
      std::ranges::transform(value.shape, std::back_inserter(inputs_.back().shape), SizeAccess::size);
    }
  }

  const NodeAttributes& attributes() const override { return attributes_; }
  const std::vector<TensorType>& inputs() const override { return inputs_; }
  void require_equal(Size a, Size b, const std::string& demand) override {
    tracer_.require_equal(operand(a), operand(b), demand);
  }
  void require_at_least(Size a, Size b, const std::string& demand) override {
    tracer_.require_at_least(operand(a), operand(b), demand);
  }

 private:
  /// A free size is named after the first axis that has it.
  Operand operand(Size size) const {
    const Dim dim = SizeAccess::dim(size);
    for (const Value& value : values_) {
      const auto axis = std::ranges::find(value.shape, dim);
      if (axis != value.shape.end() && !dim.is_constant())
        return value.size(static_cast<size_t>(axis - value.shape.begin()));
    }
    return {dim};
  }

  Tracer& tracer_;
  const std::vector<Value>& values_;
  NodeAttributes attributes_;
  std::vector<TensorType> inputs_;
};

DType kernel_type(DType type) { return is_float(type) ? compute_type(type) : type; }

Outputs trace_kernel(const std::shared_ptr<const KernelOperator>& kernel, OpContext& op) {
  std::vector<Value> operands = op.inputs();
  TracedShapeRule rule(op, operands);
  const std::vector<TensorType> types = kernel->shape_rule(rule);
  if (types.size() < std::max<size_t>(op.node.outputs.size(), 1))
    fail("it has {} outputs, and its shape rule gives {}", op.node.outputs.size(), types.size());
  std::vector<std::pair<DType, Dims>> results;
  for (const TensorType& type : types) {
    Dims& shape = results.emplace_back(kernel_type(type.type), Dims()).second;
    std::ranges::transform(type.shape, std::back_inserter(shape), SizeAccess::dim);
    for (const Dim size : shape) op.tracer.require_at_least({size}, {0}, "would give an output a negative size");
  }
  for (Value& operand : operands) operand = converted(op.tracer, operand, kernel_type(operand.type));
  Outputs outputs = run_routine(op.tracer, UserKernel{op.node.op, kernel, rule.attributes()}, operands, results);
  for (size_t i = 0; i < outputs.size(); ++i) outputs[i] = converted(op.tracer, outputs[i], types[i].type);
  return outputs;
}

}  // namespace

Operator as_operator(SubgraphOperator subgraph) {
  return [build = std::move(subgraph)](OpContext& op) {
    TracedSubgraph graph(op);
    Outputs outputs;
    try {
      for (const Subgraph::Value value : build(graph)) outputs.push_back(graph.traced(value));
    } catch (const Cut& cut) {  // the model can be cut at the node's inputs, but not inside it
      if (cut.value.empty()) fail_unsupported("a size that depends on data inside a registered subgraph");
      throw;
    }
    return outputs;
  };
}

Operator as_operator(KernelOperator kernel) {
  return std::bind_front(trace_kernel, std::make_shared<const KernelOperator>(std::move(kernel)));
}

}  // namespace pliant
