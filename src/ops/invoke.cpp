#include "ops/invoke.h"

#include <algorithm>

#include "base/text.h"
#include "ops/registry.h"

namespace pliant {

Value invoke(const OpContext& op, const std::string& name, std::vector<std::optional<Value>> inputs,
             Attributes attributes) {
  Node node{op.node.name, name, "", {}, {op.node.name}, std::move(attributes)};
  for (const std::optional<Value>& input : inputs) node.inputs.push_back(input ? input->name : "");
  OpContext inner(op.tracer, node, kNewestOpset, std::move(inputs));
  return operators().at(name)(inner).front();
}

Value size_list(Tracer& tracer, const Dims& sizes) { return tracer.known(DType::kI64, {std::ssize(sizes)}, sizes); }

const Value& input_of_rank(const OpContext& op, size_t i, size_t rank) {
  const Value& value = op.input(i);
  if (value.rank() != rank) fail("'{}' has {} axes, not {}", value.name, value.rank(), rank);
  return value;
}

const Value& integer_input(const OpContext& op, size_t i) {
  const Value& value = op.input(i);
  if (compute_type(value.type) != DType::kI64) fail("'{}' must hold integers, not {}", value.name, name_of(value.type));
  return value;
}

Expr only_element(const OpContext& op, size_t i, std::string_view what) {
  const Value& value = op.input(i);
  op.tracer.require_equal(value.operand(product(value.shape)), {1}, fmt::format("needs one {}", what));
  return value.at(Dims(value.rank(), 0));
}

std::string choice(const OpContext& op, const char* name, const std::vector<std::string>& choices) {
  std::string given = op.text(name, choices.front());
  if (std::ranges::count(choices, given) == 0) {
    fail("its {} is '{}', which is none of {}", name, given, join(choices, ", "));
  }
  return given;
}

int64_t positive_attribute(const OpContext& op, const char* name, std::optional<int64_t> fallback) {
  const int64_t value = fallback ? op.integer(name, *fallback) : op.attribute<int64_t>(name);
  if (value < 1 || value > kLargestAxis) fail("its {} cannot be {}", name, value);
  return value;
}

Dim divided_axis(Tracer& tracer, const Value& x, size_t axis, Dim parts, const char* part_name) {
  tracer.require(equal(mod(x.shape[axis], parts), 0), Rule::kDivides,
                 fmt::format("cuts axis {} into {}, so its size must be a multiple of their count", axis, part_name),
                 {x.size(axis), {parts}});
  return floor_div(x.shape[axis], parts);
}

bool wants_output(const OpContext& op, size_t i) { return i < op.node.outputs.size() && !op.node.outputs[i].empty(); }

}  // namespace pliant
