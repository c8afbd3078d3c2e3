#include "contract/graph_contract.h"

#include "contract/refusal.h"
#include "contract/run_time.h"
#include "contract/variants.h"
#include "contract/warnings.h"

namespace pliant {

GraphContract::GraphContract(std::shared_ptr<const ModelData> model, const Graph& graph)
    : model_(std::move(model)), variants_(std::make_unique<const Variants>(graph, model_->dims)) {}

GraphContract::~GraphContract() = default;

const std::vector<std::string>& GraphContract::value_inputs() const { return variants_->signature().value_inputs(); }

Admission GraphContract::admit(const Shapes& inputs, const Values& values) const {
  std::vector<Problem> problems;
  Point point = variants_->signature().read(inputs, values, problems);
  const auto [variant, broken] = variants_->judge(point);
  if (broken || !problems.empty()) throw ShapeError(refuse(*variants_, point, std::move(problems)));
  return {{variant, &variant->trace()}, variant->options(), std::move(point)};
}

bool GraphContract::accepts(const Shapes& inputs, const Values& values) const {
  std::vector<Problem> problems;
  const Point point = variants_->signature().read(inputs, values, problems);
  return problems.empty() && variants_->judge(point).ok();
}

Verdict GraphContract::check(const Shapes& inputs, const Values& values) const {
  std::vector<Problem> problems;
  const Point point = variants_->signature().read(inputs, values, problems);
  const auto [variant, broken] = variants_->judge(point);
  if (broken || !problems.empty()) return refuse(*variants_, point, std::move(problems));

  Verdict verdict{.runtime_checks = runtime_checks(variants_->signature(), variant->trace(), &point),
                  .warnings = warnings_at(variants_->signature(), variant->trace(), point)};
  for (const Port& output : variants_->signature().graph().outputs) {
    PartialShape& shape = verdict.outputs[output.name];
    shape.clear();
    for (const Dim size : variant->trace().values.at(output.name).shape) {
      shape.push_back(needs_a_run(variant->trace(), {&size, 1}) ? std::nullopt : std::optional(evaluate(size, point)));
    }
  }
  return verdict;
}

}  // namespace pliant
