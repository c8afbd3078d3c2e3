#include "ops/registry.h"

namespace pliant {
namespace {

const Graph& body(const OpContext& op, bool then) {
  return *op.attribute<std::shared_ptr<const Graph>>(then ? "then_branch" : "else_branch");
}

/// Only a run tells which branch is taken, so the outputs have the sizes that both agree on.
Outputs either_branch(OpContext& op) {
  const std::optional<Outputs> a = op.tracer.trace_possible_body(body(op, true));
  const std::optional<Outputs> b = op.tracer.trace_possible_body(body(op, false));
  if (!a || !b) return a ? *a : b ? *b : op.tracer.trace_body(body(op, false));
  if (a->size() != b->size()) fail("its branches have {} and {} outputs", a->size(), b->size());
  Outputs outputs;
  for (size_t i = 0; i < a->size(); ++i) {
    Dims shape = (*a)[i].shape;
    const Dims& other = (*b)[i].shape;
    if (shape.size() != other.size()) fail_unsupported("a rank that the inputs' contents choose");
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] != other[axis]) shape[axis] = op.tracer.run_time_size(max(shape[axis], other[axis]));
    }
    outputs.push_back(op.tracer.unknown((*a)[i].type, shape));
  }
  return outputs;
}

/// Where the condition follows from sizes, a trace takes one branch and is guarded by it.
Outputs branch(OpContext& op) {
  if (!op.input(0).elements || op.tracer.needs_a_run(op.sizes(0))) return either_branch(op);
  const Dims& condition = op.sizes(0);
  if (condition.size() != 1) fail("its condition has {} elements, not 1", condition.size());
  return op.tracer.trace_body(body(op, op.tracer.decide(condition[0], false)));
}

}  // namespace

void add_control_operators(Registry& registry) { registry["If"] = branch; }

}  // namespace pliant
