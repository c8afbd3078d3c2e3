#include "contract/rules.h"

#include <algorithm>
#include <unordered_set>

#include "contract/formula.h"
#include "contract/nearest.h"
#include "contract/sampler.h"

namespace pliant {
namespace {

constexpr int kSamples = 3000;
constexpr int kEffort = 4;
constexpr size_t kMostRelationsCompared = 12;
constexpr int64_t kNeighboursTried = 256;

// What the parts that depend on one axis alone do over that axis's valid sizes.
class SingleAxisFacts {
 public:
  SingleAxisFacts(const Signature& signature, const Rules& rules, const Dims& formulas) {
    std::vector<Dims> by_symbol(rules.sizes.size());
    SymbolFinder symbols_in;
    for (const Dim part : parts_of(formulas)) {
      const SymbolSet& symbols = symbols_in(part);
      const bool is_known =
          symbols.size() == 1 && symbols[0] < signature.count() && !signature.symbol(symbols[0]).is_value;
      if (is_known) by_symbol[static_cast<size_t>(symbols[0])].push_back(part);
    }
    for (int id = 0; id < signature.count(); ++id) {
      observe(by_symbol[static_cast<size_t>(id)], id, rules.sizes[static_cast<size_t>(id)], signature.usual_point());
    }
  }

  // A simpler expression that always equals `part`.
  std::optional<Dim> stand_in(Dim part) const {
    const auto fact = facts_.find(part);
    if (fact == facts_.end() || fact->second.range.low > fact->second.range.high) return std::nullopt;
    if (fact->second.range.low == fact->second.range.high) return fact->second.range.low;
    return fact->second.equals.empty() ? std::nullopt : std::optional(fact->second.equals[0].first);
  }

  bool is_nonzero(Dim part) const {
    const auto fact = facts_.find(part);
    return (fact != facts_.end() ? fact->second.range : part.bounds()).low > 0;
  }

 private:
  struct Fact {
    size_t slot = 0;
    Interval range{std::numeric_limits<int64_t>::max(), std::numeric_limits<int64_t>::min()};
    // The candidates that it has equalled so far, with their slots.
    std::vector<std::pair<Dim, size_t>> equals;
  };

  void observe(const Dims& parts, int id, const ValidSet& sizes, Point point) {
    DimProgram program;
    std::vector<Fact*> facts;
    for (const Dim part : parts) {
      Fact& fact = *facts.emplace_back(&facts_[part]);
      fact.slot = program.add(part);
      // The symbol comes first, since every other part is built on it.
      if (part != parts[0]) fact.equals.emplace_back(parts[0], program.add(parts[0]));
      if (part.kind() < DimKind::kMin || part.kind() > DimKind::kSelect) continue;
      for (const Dim operand : part.operands().last(2)) fact.equals.emplace_back(operand, program.add(operand));
    }
    std::vector<int64_t> values(program.size());
    // Every size at first, then ever fewer.
    const int64_t dense = std::clamp<int64_t>(20'000'000 / std::ssize(values.empty() ? point : values), 256, 8192);
    for (auto size = sizes.at_or_above(1); !parts.empty() && size && *size < (1 << 24);
         size = sizes.at_or_above(*size + (*size < dense ? 1 : *size / 16))) {
      point[static_cast<size_t>(id)] = *size;
      program.run(point, {}, values);
      for (Fact* fact : facts) {
        const int64_t value = values[fact->slot];
        fact->range = {std::min(fact->range.low, value), std::max(fact->range.high, value)};
        std::erase_if(fact->equals, [&](const auto& other) { return values[other.second] != value; });
      }
    }
  }

  std::unordered_map<Dim, Fact> facts_;
};

// Sorts a variant's conditions on several axes into those that the others imply, those that come apart into a rule for
// each axis, and true relations.
class Separator {
 public:
  Separator(const Variants& variants, Rules& rules)
      : variants_(variants), signature_(variants.signature()), rules_(rules), variant_(*rules.variant) {}

  void run() {
    std::vector<size_t> pending;
    std::unordered_set<Dim> seen;
    // Samples are positive, and a value may well be 0 or negative, so they cannot settle a guard on one.
    std::vector<Relation> value_guards;
    for (size_t i = 0; i < variant_.trace().conditions.size(); ++i) {
      const Condition& condition = variant_.condition(i);
      const bool is_open = condition.rule == Rule::kGuard || variant_.symbols_of(i).size() > 1;
      if (condition.rule == Rule::kGuard && uses_values(i)) {
        value_guards.push_back({condition.holds, condition.node});
        kept_.push_back(condition.holds);
      } else if (is_open && seen.insert(condition.holds).second) {
        pending.push_back(i);
      }
    }
    while (!pending.empty()) {
      const auto broken = std::ranges::find(pending, first_broken(pending));
      Dims implied;
      for (auto i = pending.begin(); i != broken; ++i) implied.push_back(variant_.condition(*i).holds);
      count_left_out(implied);
      if (broken == pending.end()) break;
      place(*broken);
      pending.erase(pending.begin(), broken + 1);
    }
    drop_implied(rules_.guards);
    rules_.guards.insert(rules_.guards.end(), value_guards.begin(), value_guards.end());
    drop_implied(rules_.relations);
  }

 private:
  bool uses_values(size_t condition) const {
    return std::ranges::any_of(variant_.symbols_of(condition), [&](int id) { return signature_.symbol(id).is_value; });
  }

  std::vector<Point> samples(const std::vector<ValidSet>& sizes, const Dims& relations) const {
    const size_t cost = variant_.checklist().cost() + 50 * sizes.size();
    const auto count = std::clamp<size_t>(6'000'000 / cost, 200, kSamples);
    return Sampler(signature_, sizes, *rules_.example, relations).draw(static_cast<int>(count));
  }

  size_t first_broken(const std::vector<size_t>& pending) const {
    Checklist checklist;
    for (const size_t i : pending) checklist.add(variant_.condition(i), i);
    size_t first = variant_.trace().conditions.size();
    for (const Point& point : samples(rules_.sizes, kept_)) {
      first = std::min(first, checklist.first_false(point).value_or(first));
    }
    return first;
  }

  // A later condition is often stronger than an earlier one.
  void drop_implied(std::vector<Relation>& relations) {
    if (rules_.guards.size() + rules_.relations.size() > kMostRelationsCompared) return;
    for (size_t i = 0; i < relations.size();) {
      Dims others;
      for (const auto* list : {&rules_.guards, &rules_.relations}) {
        for (const Relation& other : *list) {
          if (&other != &relations[i]) others.push_back(other.holds);
        }
      }
      std::erase_if(others, [](Dim other) { return other.is_constant(); });
      const auto holds = [&](const Point& point) { return evaluate(relations[i].holds, point) != 0; };
      if (!std::ranges::all_of(samples(rules_.sizes, others), holds)) {
        ++i;
        continue;
      }
      count_left_out({relations[i].holds});
      relations.erase(relations.begin() + static_cast<ptrdiff_t>(i));
    }
  }

  void count_left_out(const Dims& formulas) {
    for (const Dim formula : simplify_within(signature_, rules_, formulas)) rules_.left_out += formula != 1 ? 1 : 0;
  }

  void place(size_t index) {
    const Condition& condition = variant_.condition(index);
    const Dim simplified = simplify_within(signature_, rules_, {condition.holds})[0];
    const bool is_guard = condition.rule == Rule::kGuard;
    const bool is_demand = !is_guard || leads_nowhere_else(index);
    if (is_demand && comes_apart(index)) {
      const SymbolSet symbols = SymbolFinder()(simplified);
      if (is_guard || symbols.size() > 1) rules_.sampled = united(rules_.sampled, symbols);
      return;
    }
    kept_.push_back(condition.holds);
    (is_demand ? rules_.relations : rules_.guards).push_back({simplified, condition.node});
  }

  // A guard is as good as a demand if every point that breaks it is refused.
  bool leads_nowhere_else(size_t guard) const {
    Checklist checklist;
    checklist.add(variant_.condition(guard), guard);
    Budget budget(variants_, kEffort);
    Probe judge(variants_, budget);
    std::vector<Point> points = samples(rules_.sizes, kept_);
    // Random points seldom meet the conditions that follow, so the example's neighbours are tried too.
    for (const int id : variant_.symbols_of(guard)) {
      for (int64_t size = 1; size <= kNeighboursTried; ++size) {
        signature_.set_size(points.emplace_back(*rules_.example), id, size);
      }
    }
    return std::ranges::none_of(points, [&](const Point& point) {
      return checklist.first_false(point) && (judge.passes(point) || judge.is_exhausted());
    });
  }

  // Narrows the sets if the condition holds exactly where each axis, moved alone from the example, meets it.
  bool comes_apart(size_t index) {
    const Condition& condition = variant_.condition(index);
    const SymbolSet& symbols = variant_.symbols_of(index);
    std::vector<ValidSet> narrowed = rules_.sizes;
    for (const int id : symbols) {
      if (signature_.is_real(id)) return false;
      ValidSet& sizes = narrowed[static_cast<size_t>(id)];
      sizes = sizes.where(condition.holds, id, *rules_.example);
    }

    Checklist checklist;
    checklist.add(condition, index);
    const auto holds = [&](const Point& point) { return !checklist.first_false(point); };
    const auto is_inside = [&](const Point& point) {
      return std::ranges::all_of(
          symbols, [&](int id) { return narrowed[static_cast<size_t>(id)].contains(signature_.size_at(point, id)); });
    };
    Dims with_it = kept_;
    with_it.push_back(condition.holds);
    if (!std::ranges::all_of(samples(rules_.sizes, with_it), is_inside) ||
        !std::ranges::all_of(samples(narrowed, kept_), holds)) {
      return false;
    }
    rules_.sizes = std::move(narrowed);
    return true;
  }

  const Variants& variants_;
  const Signature& signature_;
  Rules& rules_;
  const Variant& variant_;
  // The relations and guards so far, as the trace has them.
  Dims kept_;
};

}  // namespace

Rules derive_rules(const Variants& variants) {
  const Signature& signature = variants.signature();
  Rules rules{.example = repair(variants, signature.usual_point()).point};
  const Point base = rules.example.value_or(signature.usual_point());
  rules.variant = variants.judge(base).variant;
  for (int id = 0; id < signature.count(); ++id) {
    Budget budget(variants, kEffort);
    rules.sizes.push_back(Probe(variants, budget, only_on({id})).valid_sizes(base, id));
  }
  if (rules.example) Separator(variants, rules).run();
  return rules;
}

Dims simplify_within(const Signature& signature, const Rules& rules, const Dims& given) {
  const Dims formulas = tidy(given);
  const SingleAxisFacts facts(signature, rules, formulas);
  std::unordered_map<Dim, Dim> results;
  std::unordered_set<Dim> nonzero;
  Dims simplified = rewrite(formulas, [&](Dim original, Dim rebuilt) {
    if (const auto other = facts.stand_in(original)) rebuilt = other->is_constant() ? *other : results.at(*other);
    if (facts.is_nonzero(original)) nonzero.insert(rebuilt);
    return results[original] = rebuilt;
  });
  for (Dim& formula : simplified) {
    formula = cancel_factors(formula, [&](Dim factor) { return factor.bounds().low > 0 || nonzero.contains(factor); });
  }
  return simplified;
}

Origin what_fixes(const Variants& variants, const Rules& rules, int symbol) {
  const std::optional<int64_t> size = rules.sizes[static_cast<size_t>(symbol)].only();
  if (!size || !rules.example) return {};
  Point point = *rules.example;
  variants.signature().set_size(point, symbol, *size + 1);
  const auto [variant, broken] = variants.judge(point);
  if (!broken) return {};
  const Graph& graph = variants.signature().graph();
  const Condition& condition = variant->condition(*broken);
  if (const auto frozen = frozen_size(graph, variant->trace(), condition, {symbol})) return frozen->origin;
  for (const Operand& operand : condition.operands) {
    Origin origin = operand.size.is_constant() ? origin_of(graph, variant->trace(), operand) : Origin{};
    if (origin.kind != Origin::kUnknown) return origin;
  }
  return {.kind = condition.node != nullptr ? Origin::kNode : Origin::kUnknown, .node = condition.node};
}

}  // namespace pliant
