#include "ops/registry.h"

namespace pliant {
namespace {

/// The condition follows from sizes, so a trace takes one branch and is guarded by it.
Outputs branch(OpContext& op) {
  const Dims& condition = op.sizes(0);
  if (condition.size() != 1) fail("its condition has {} elements, not 1", condition.size());
  const char* taken = op.tracer.decide(condition[0], false) ? "then_branch" : "else_branch";
  return op.tracer.trace_body(*op.attribute<std::shared_ptr<const Graph>>(taken));
}

}  // namespace

void add_control_operators(Registry& registry) { registry["If"] = branch; }

}  // namespace pliant
