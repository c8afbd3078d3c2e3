#include "pliant/contract.h"

#include "contract/describe.h"
#include "contract/graph_contract.h"
#include "contract/variants.h"

namespace pliant {

Contract::Contract(const Model& model, const std::string& graph)
    : contract_(std::make_shared<const GraphContract>(model.data(), model.data()->graph(graph))) {}

bool Contract::accepts(const Shapes& inputs, const Values& values) const { return contract_->accepts(inputs, values); }

Verdict Contract::check(const Shapes& inputs, const Values& values) const { return contract_->check(inputs, values); }

Shapes Contract::nearest(const Shapes& inputs, const Values& values) const {
  if (accepts(inputs, values)) return inputs;
  Verdict verdict = check(inputs, values);
  if (verdict.nearest.empty()) throw ShapeError(std::move(verdict));
  return verdict.nearest;
}

Description Contract::describe() const { return pliant::describe(contract_->variants()); }

}  // namespace pliant
