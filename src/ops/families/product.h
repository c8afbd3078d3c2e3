#pragma once

#include <functional>

#include "ops/compose.h"

namespace pliant {

/// Multiplies operands that are shaped as `matmul` takes them.
using Multiplier = std::function<Value(Tracer&, const Value&, const Value&)>;

/// NumPy's matmul, with its conditions.
Value broadcast_matmul(Tracer& tracer, const Value& a, const Value& b, const Multiplier& multiply = matmul);

}  // namespace pliant
