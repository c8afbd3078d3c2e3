#include "contract/warnings.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "contract/formula.h"
#include "contract/origin.h"
#include "shape/evaluate.h"

namespace pliant {
namespace {

// A size that is an input's first axis as it stands.
bool is_batch(const Signature& signature, Dim size) {
  return size.kind() == DimKind::kSymbol && size.id() < signature.count() && !signature.symbol(size.id()).is_value &&
         signature.symbol(size.id()).axis == 0;
}

// A reshape to [-1, constants...] of a batch whose items have no fixed size.
struct FrozenReshape {
  const Node* node = nullptr;
  const Dims* from = nullptr;
  const Dims* to = nullptr;
  std::string target;
};

std::vector<FrozenReshape> frozen_reshapes(const Signature& signature, const Trace& trace) {
  std::vector<FrozenReshape> found;
  for (const Node& node : signature.graph().nodes) {
    if (node.op != "Reshape" || node.inputs.size() < 2 || !trace.values.contains(node.outputs[0])) continue;
    const Dims& from = trace.values.at(node.inputs[0]).shape;
    const std::optional<Dims>& target = trace.values.at(node.inputs[1]).elements;
    if (from.empty() || !is_batch(signature, from[0]) || !target || target->size() < 2 || (*target)[0] != -1) continue;
    if (needs_a_run(trace, from)) continue;
    const Dim item = product(std::span(*target).subspan(1));
    if (!item.is_constant() || item.constant() <= 0) continue;
    // Folding free axes into the batch is meant where the rest is made of whole fixed axes, as for windows or tokens.
    const auto last_free = std::find_if(from.rbegin(), from.rend(), [](Dim size) { return !size.is_constant(); });
    const Dim fixed = product(Dims(from.rbegin(), last_free));
    if (last_free + 1 == from.rend() || fixed.constant() % item.constant() == 0) continue;
    found.push_back({&node, &from, &trace.values.at(node.outputs[0]).shape, to_string(*target)});
  }
  return found;
}

// A broadcast of the batch against a count that the exporter froze.
struct FrozenCount {
  const Node* node = nullptr;
  Dim batch;
  int64_t count = 0;
  Origin origin;
};

std::vector<FrozenCount> frozen_counts(const Signature& signature, const Trace& trace) {
  std::vector<FrozenCount> found;
  for (const Condition& condition : trace.conditions) {
    if (condition.rule != Rule::kBroadcast || condition.operands.size() != 2) continue;
    for (const size_t side : {0, 1}) {
      const Dim batch = condition.operands[side].size;
      const Operand& other = condition.operands[1 - side];
      if (!is_batch(signature, batch) || !other.size.is_constant() || other.size.constant() < 2) continue;
      if (std::ranges::count(found, batch, &FrozenCount::batch) > 0) continue;
      found.push_back({condition.node, batch, other.size.constant(), origin_of(signature.graph(), trace, other)});
    }
  }
  return found;
}

std::string count_warning(const Signature& signature, const Trace& trace, const FrozenCount& frozen) {
  const std::string origin = origin_text(trace, frozen.origin);
  return fmt::format("with {} = 1, {} repeats the one row {} times{}", signature.name(frozen.batch.id()),
                     node_text(*frozen.node), frozen.count,
                     origin.empty() ? "" : fmt::format("; the {} is {}", frozen.count, origin));
}

std::optional<std::string> reshape_warning(const FrozenReshape& reshape, const Point& point) {
  const Shape from = evaluate(*reshape.from, point);
  const Shape to = evaluate(*reshape.to, point);
  const std::string change =
      fmt::format("{} turns {} into {}", node_text(*reshape.node), to_string(from), to_string(to));
  if (from[0] != to[0]) {
    return fmt::format("{}: its sizes {} were frozen at export, so the -1 mixes pixels with the batch", change,
                       reshape.target);
  }
  const auto area = [](const Shape& shape) { return shape.back() * shape[shape.size() - 2]; };
  if (from.size() > 2 && to.size() > 2 && area(from) == area(to) && from.back() != to.back()) {
    return fmt::format("{}: its sizes {} were frozen at export, so the picture is scrambled", change, reshape.target);
  }
  return std::nullopt;
}

// Two maps that were meant to be equally large, of which one has shrunk to a single row or column.
std::optional<std::string> stretch_warning(const Trace& trace, const Point& point) {
  SymbolFinder symbols_in;
  for (const Condition& condition : trace.conditions) {
    if (condition.rule != Rule::kBroadcast || condition.operands.size() != 2) continue;
    const Dim a = condition.operands[0].size;
    const Dim b = condition.operands[1].size;
    if (symbols_in(a) != symbols_in(b) || evaluate(a, point) == evaluate(b, point)) continue;
    return fmt::format("{} meets sizes {} and {}, and runs only because the 1 is stretched to fit",
                       node_text(*condition.node), evaluate(a, point), evaluate(b, point));
  }
  return std::nullopt;
}

}  // namespace

std::vector<std::string> warnings_at(const Signature& signature, const Trace& trace, const Point& point) {
  std::vector<std::string> warnings;
  for (const FrozenReshape& reshape : frozen_reshapes(signature, trace)) {
    // Later ones only inherit the fault.
    if (const auto warning = warnings.empty() ? reshape_warning(reshape, point) : std::nullopt) {
      warnings.push_back(*warning);
    }
  }
  for (const FrozenCount& frozen : frozen_counts(signature, trace)) {
    if (evaluate(frozen.batch, point) == 1) warnings.push_back(count_warning(signature, trace, frozen));
  }
  if (const auto warning = stretch_warning(trace, point)) warnings.push_back(*warning);
  return warnings;
}

std::vector<std::string> standing_warnings(const Signature& signature, const Trace& trace) {
  std::vector<std::string> warnings;
  if (const auto reshapes = frozen_reshapes(signature, trace); !reshapes.empty()) {
    warnings.push_back(fmt::format(
        "the sizes {} of {} were frozen at export: at other sizes it may run, but its -1 mixes pixels with the batch",
        reshapes[0].target, node_text(*reshapes[0].node)));
  }
  for (const FrozenCount& frozen : frozen_counts(signature, trace)) {
    warnings.push_back(count_warning(signature, trace, frozen));
  }
  return warnings;
}

std::optional<Dim> keeps_the_batch(const Signature& signature, const Trace& trace, const Node* node) {
  for (const FrozenReshape& reshape : frozen_reshapes(signature, trace)) {
    if (reshape.node == node) return equal(reshape.from->front(), reshape.to->front());
  }
  return std::nullopt;
}

}  // namespace pliant
