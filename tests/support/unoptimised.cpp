#include "support/unoptimised.h"

#include "contract/graph_contract.h"
#include "plan/interpret.h"
#include "shape/evaluate.h"

namespace pliant::testing {

Tensors interpret_model(const Model& model, const Tensors& inputs, const std::optional<PassOptions>& passes) {
  const Graph& graph = model.data()->graph("");
  Shapes shapes;
  for (const auto& [name, tensor] : inputs) shapes[name] = tensor.shape();
  Admission admission = GraphContract(model.data(), graph).admit(shapes);
  admission.options.hint = admission.symbols;
  admission.options.lower = true;
  Plan plan = trace(graph, model.data()->dims, admission.options).plan;
  if (passes) optimise(plan, *passes);

  std::vector<Tensor> tensors;
  std::vector<void*> memory;
  for (const Buffer& buffer : plan.buffers) {
    const bool is_input = buffer.role == BufferRole::kInput;
    tensors.push_back(is_input ? inputs.at(buffer.name)
                               : Tensor(buffer.type, evaluate(buffer.shape, admission.symbols)));
    memory.push_back(tensors.back().data());
  }
  for (const Step& step : plan.steps) interpret(plan, step, admission.symbols, memory);
  Tensors outputs;
  for (const BufferId id : plan.outputs) outputs[plan.buffer(id).name] = tensors[static_cast<size_t>(id)];
  return outputs;
}

}  // namespace pliant::testing
