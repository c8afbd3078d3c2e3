#include "contract/probe.h"

#include <algorithm>

namespace pliant {
namespace {

constexpr int64_t kInstructions = 12'000'000;
constexpr int64_t kNodesTraced = 20'000;

}  // namespace

Budget::Budget(const Variants& variants, int effort)
    : instructions(kInstructions * effort),
      traces(effort * std::clamp<int64_t>(
                          kNodesTraced / static_cast<int64_t>(variants.signature().graph().nodes.size() + 1), 4, 48)) {}

Probe::Probe(const Variants& variants, Budget& budget, Filter filter)
    : variants_(variants), budget_(budget), filter_(std::move(filter)) {}

const Probe::View& Probe::view_of(const std::shared_ptr<const Variant>& variant) {
  for (const View& view : views_) {
    if (view.variant == variant) return view;
  }
  View& view = views_.emplace_back(View{.variant = variant});
  for (size_t i = 0; i < variant->trace().conditions.size(); ++i) {
    const Condition& condition = variant->condition(i);
    const bool is_guard = condition.rule == Rule::kGuard;
    if (!is_guard && filter_ && !filter_(*variant, i)) continue;
    view.checklist.add(condition, i);
    (is_guard ? view.guards : view.demands).push_back(condition.holds);
  }
  return view;
}

bool Probe::passes(const Point& point) {
  const SymbolSet empty = empty_axes_at(signature(), point);
  for (const View& view : views_) {
    if (view.variant->empty_axes() != empty) continue;
    budget_.instructions -= static_cast<int64_t>(view.checklist.cost());
    const std::optional<size_t> broken = view.checklist.first_false(point);
    if (broken ? view.variant->condition(*broken).rule != Rule::kGuard : view.variant->trace().complete) return !broken;
  }
  std::optional<Judgement> judgement = variants_.judge_if_traced(point);
  if (!judgement) {
    if (budget_.traces <= 0) {
      out_of_traces_ = true;
      return false;
    }
    --budget_.traces;
    judgement = variants_.judge(point);
  }
  // What is left of a trace that a condition outside the filter cut short cannot object.
  budget_.instructions -= 2 * static_cast<int64_t>(judgement->variant->checklist().cost());
  const std::optional<size_t> broken = view_of(judgement->variant).checklist.first_false(point);
  return !broken || judgement->variant->condition(*broken).rule == Rule::kGuard;
}

std::optional<Periodicity> Probe::prove(const Point& point, int symbol) const {
  if (signature().is_real(symbol)) return std::nullopt;
  std::optional<Periodicity> proof = Periodicity{};
  for (const View& view : views_) {
    proof = combined(proof, prove_periodicity(view.demands, symbol, point));
    for (const Dim guard : view.guards) proof = combined(proof, prove_periodicity({guard}, symbol, point));
  }
  return proof;
}

ValidSet Probe::valid_sizes(Point point, int symbol) {
  std::vector<bool> answers;
  // Trying more sizes may meet more variants, and then the proof must cover those too.
  for (int64_t wanted = 1;;) {
    while (static_cast<int64_t>(answers.size()) < wanted) {
      signature().set_size(point, symbol, static_cast<int64_t>(answers.size()) + 1);
      const bool passed = passes(point);
      if (is_exhausted()) return {std::move(answers), std::nullopt};
      answers.push_back(passed);
    }
    std::optional<Periodicity> proof = prove(point, symbol);
    if (proof && proof->from + proof->period > kMostSizesForProof) proof.reset();
    wanted = proof ? proof->from + proof->period : kCheckedSizes;
    if (static_cast<int64_t>(answers.size()) >= wanted) return {std::move(answers), proof};
  }
}

Probe::Filter only_on(SymbolSet symbols) {
  return [symbols = std::move(symbols)](const Variant& variant, size_t condition) {
    return includes(symbols, variant.symbols_of(condition));
  };
}

}  // namespace pliant
