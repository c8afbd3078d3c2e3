#pragma once

#include "ops/op_context.h"

namespace pliant {

/// An input as [batch, heads, positions, size]. It is so already, or is [batch, positions, heads * size].
Value split_heads(OpContext& op, size_t input, const char* count_attribute);
Value join_heads(Tracer& tracer, const Value& x);

}  // namespace pliant
