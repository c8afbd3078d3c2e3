#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ops/op_context.h"

// For operators that are defined by others.
namespace pliant {

/// The first output of one of ONNX's operators, as the newest opset defines it. Its conditions belong to `op`'s node.
Value invoke(const OpContext& op, const std::string& name, std::vector<std::optional<Value>> inputs,
             Attributes attributes = {});
/// A list of sizes, as operators take it.
Value size_list(Tracer& tracer, const Dims& sizes);

/// Input `i`, which must have just this many axes.
const Value& input_of_rank(const OpContext& op, size_t i, size_t rank);
/// Input `i`, which must hold integers.
const Value& integer_input(const OpContext& op, size_t i);
/// The element of an input that must have just one. `what` names it in the refusal.
Expr only_element(const OpContext& op, size_t i, std::string_view what);
/// An attribute that must be one of `choices`; the first is the default.
std::string choice(const OpContext& op, const char* name, const std::vector<std::string>& choices);
/// An attribute that counts something, so it must be 1 or more.
int64_t positive_attribute(const OpContext& op, const char* name, std::optional<int64_t> fallback = std::nullopt);
/// An axis of `x` over `parts`, which must divide it.
Dim divided_axis(Tracer& tracer, const Value& x, size_t axis, Dim parts, const char* part_name);
/// Whether the node has a use for output `i`.
bool wants_output(const OpContext& op, size_t i);

}  // namespace pliant
