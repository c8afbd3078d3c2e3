#include "cuda/plan_cases.h"

#include "support/tensors.h"

namespace pliant::testing {

BufferId PlanMaker::input(DType type, Dims shape) {
  const BufferId id = plan.inputs.emplace_back(plan.add_temporary(type, std::move(shape)));
  plan.buffer(id).role = BufferRole::kInput;
  return id;
}

BufferId PlanMaker::output(DType type, Dims shape) {
  const BufferId id = plan.outputs.emplace_back(plan.add_temporary(type, std::move(shape)));
  plan.buffer(id).role = BufferRole::kOutput;
  return id;
}

BufferId PlanMaker::constant(DType type, const Shape& shape, float scale) {
  return plan.add_constant(random_tensor(shape, static_cast<uint32_t>(plan.buffers.size()), scale).converted(type));
}

void PlanMaker::step(Dims shape, std::vector<Store> stores, Primitive primitive) {
  plan.steps.push_back({std::move(primitive), std::move(shape), std::move(stores), {"step"}});
}

Plan PlanCase::make() const {
  PlanMaker maker;
  build(maker);
  verify(maker.plan);
  return std::move(maker.plan);
}

}  // namespace pliant::testing
