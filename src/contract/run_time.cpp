#include "contract/run_time.h"

#include <fmt/core.h>

#include "contract/origin.h"
#include "contract/refusal.h"
#include "shape/evaluate.h"

namespace pliant {

namespace {

std::string unless_too_long(const std::string& formula) {
  constexpr size_t kLongestFormula = 120;
  return formula.size() <= kLongestFormula ? formula : "(a long formula)";
}

}  // namespace

std::string run_time_name(size_t index) { return fmt::format("n{}", index + 1); }

std::vector<std::string> runtime_checks(const Signature& signature, const Trace& trace, const Point* point) {
  const SymbolNames names = [&](int id) {
    return id < signature.count() ? signature.name(id) : run_time_name(static_cast<size_t>(id - signature.count()));
  };
  const auto at_point = [&](Dim dim) {
    return rewrite({dim}, [&](Dim /*original*/, Dim part) {
      const bool is_given = point != nullptr && part.kind() == DimKind::kSymbol && part.id() < signature.count();
      return is_given ? Dim((*point)[static_cast<size_t>(part.id())]) : part;
    })[0];
  };

  std::vector<std::string> lines;
  for (size_t i = 0; i < trace.run_time_sizes.size(); ++i) {
    const RunTimeSize& size = trace.run_time_sizes[i];
    if (!size.meaning.empty()) {
      lines.push_back(fmt::format("{} is {}", run_time_name(i), size.meaning));
      continue;
    }
    lines.push_back(fmt::format("{}, the count from {}, is 0 to {}", run_time_name(i), node_text(*size.node),
                                unless_too_long(to_string(at_point(size.most), names))));
  }
  for (const Condition& condition : trace.run_time_conditions) {
    const Dim holds = at_point(condition.holds);
    if (holds == 1) continue;
    const std::string node = node_text(*condition.node);
    if (condition.rule == Rule::kGuard) {
      lines.push_back(fmt::format("the shapes after {} are given for {}", node, condition_text(holds, names)));
    } else {
      lines.push_back(
          fmt::format("{} {}: {}", node, condition.demand,
                      holds == 0 ? "it fails if a run gets there" : unless_too_long(condition_text(holds, names))));
    }
  }
  for (const Node* node : trace.undecided)
    lines.push_back(fmt::format("the shapes after {}, and whether they fit", node_text(*node)));
  return lines;
}

Verdict refuse_at_run(const Condition& broken, const Point& point) {
  std::vector<std::string> sizes;
  for (const Operand& operand : broken.operands) sizes.push_back(std::to_string(evaluate(operand.size, point)));
  return refuse_at_run(*broken.node, broken.demand + finding_text(broken.rule, sizes));
}

Verdict refuse_at_run(const Node& node, const std::string& demand) {
  const std::string message =
      fmt::format("these inputs do not fit this model, as only a run could tell\n  {} {}", node_text(node), demand);
  return {.problems = {{.node = node.name, .message = message}}, .refusal = message};
}

}  // namespace pliant
