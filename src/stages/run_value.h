#pragma once

#include <limits>
#include <memory>
#include <optional>
#include <vector>

#include "ops/value.h"

namespace pliant {

/// A size or an element in one run, with what a trace may assume of it in the next. A wrong assumption costs a trace,
/// never an answer: a stage checks them all before it runs.
struct Number {
  static constexpr int64_t kConstant = 0;
  static constexpr int64_t kUnbounded = std::numeric_limits<int64_t>::min();

  /// A real's bits, as in a real Dim.
  int64_t value = 0;
  /// Numbers of one origin are equal, and become one symbol.
  int64_t origin = kConstant;
  int64_t least = kUnbounded;
};

struct RunValue;
using Held = std::shared_ptr<const RunValue>;

/// A value between the stages of a run.
struct RunValue {
  ValueKind kind = ValueKind::kTensor;
  DType type = DType::kF32;
  std::vector<Number> sizes;
  /// A small tensor that the host knows has these, and no memory.
  std::optional<std::vector<Number>> elements;
  /// On the device. It has no owner if it is the caller's.
  std::shared_ptr<void> memory;
  std::vector<Held> items;

  Shape shape() const;
  size_t bytes() const;
  /// The known elements, on the host.
  Tensor known_tensor() const;
};

/// A value's place in the frame of its graph.
using Slot = size_t;
/// The values of one graph or body in one run. A slot is null before its value is made and after its last use.
using Frame = std::vector<Held>;

}  // namespace pliant
