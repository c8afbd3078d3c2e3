#include "contract/refusal.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "contract/formula.h"
#include "contract/nearest.h"
#include "contract/origin.h"
#include "contract/value_set.h"

namespace pliant {
namespace {

constexpr size_t kLongestFormula = 100;
constexpr size_t kLongestAside = 64;
constexpr size_t kMostProblemsPrinted = 4;

using Lines = std::vector<std::string>;

// As the command line takes it.
std::string input_text(const Signature& signature, size_t input, bool as_values, const Point& point) {
  if (!as_values) return to_string(signature.shape_at(input, point));
  Lines values;
  for (int id = 0; id < signature.count(); ++id) {
    if (signature.symbol(id).input == input && signature.symbol(id).is_value) {
      values.push_back(signature.text_at(point, id));
    }
  }
  return join(values, ",");
}

// Puts one fault into words.
class FaultWriter {
 public:
  FaultWriter(const Variants& variants, const Point& given, const Fault& fault, const std::optional<Point>& nearest)
      : variants_(variants),
        signature_(variants.signature()),
        given_(given),
        fault_(fault),
        nearest_(nearest),
        variant_(*fault.judgement.variant),
        condition_(variant_.condition(*fault.judgement.broken)),
        symbols_(variant_.symbols_of(*fault.judgement.broken)),
        culprits_(fault.moved.empty() ? symbols_ : fault.moved) {}

  Problem write() {
    Problem problem{.node = condition_.node->name};
    if (!culprits_.empty()) problem.input = signature_.input_of(culprits_[0]).name;
    lines_.push_back(headline());
    add_demand();
    add_turning_point();
    add_relation();
    if (culprits_.size() == 1) add_axis_rule(culprits_[0], problem);
    problem.message = join(lines_, "\n  ");
    return problem;
  }

 private:
  std::string size_text(int id) const {
    const std::string name = signature_.local_name(id);
    const std::string size = signature_.text_at(given_, id);
    if (signature_.symbol(id).is_value) return fmt::format("{} = {}", name, size);
    return name.starts_with("axis ") ? fmt::format("{} on {}", size, name) : fmt::format("{} {}", name, size);
  }

  std::string headline() const {
    if (culprits_.empty()) return "this model cannot run on any input";
    const Symbol& first = signature_.symbol(culprits_[0]);
    Lines sizes;
    for (const int id : culprits_) {
      const bool is_elsewhere = signature_.symbol(id).input != first.input;
      sizes.push_back(size_text(id) + (is_elsewhere ? " of '" + signature_.input_of(id).name + "'" : ""));
    }
    return fmt::format("'{}' cannot {} {}: {} does not fit this model", signature_.input_of(culprits_[0]).name,
                       first.is_value ? "hold" : "be", input_text(signature_, first.input, first.is_value, given_),
                       join(sizes, " with "));
  }

  std::string formula_text(Dim size) const {
    const Dim taken = as_taken(size, fault_.point);
    if (taken.is_constant() || taken.kind() == DimKind::kSymbol) return "";
    const std::string text = to_string(taken, numbers_at(signature_, fault_.point));
    return text.size() <= kLongestFormula ? " = " + text : "";
  }

  // The sizes that an operand is the product of, if it counts a tensor's elements or those that a target asks for.
  Dims factors_of(const Operand& operand) const {
    const auto found = variant_.trace().values.find(operand.value);
    if (operand.axis >= 0 || found == variant_.trace().values.end()) return {};
    const bool is_target = operand.value == sizes_input_of(*condition_.node);
    Dims factors = is_target ? found->second.elements.value_or(Dims{}) : found->second.shape;
    std::erase(factors, Dim(-1));
    return factors.size() > 1 && product(factors) == operand.size ? factors : Dims{};
  }

  // " = 1x14x8x4, where 8 = floor(32 / 4)": a count reads best as a shape, and then only the axis at fault matters.
  std::string working_of(const Operand& operand) const {
    const Dims factors = factors_of(operand);
    if (factors.empty()) return formula_text(operand.size);
    std::string shape = " = " + to_string(evaluate(factors, fault_.point));
    for (const Dim factor : factors) {
      const std::string formula = contains(SymbolFinder()(factor), culprits_.back()) ? formula_text(factor) : "";
      if (!formula.empty()) return fmt::format("{}, where {}{}", shape, evaluate(factor, fault_.point), formula);
    }
    return shape;
  }

  void add_demand() {
    const auto frozen = frozen_size(signature_.graph(), variant_.trace(), condition_, culprits_);
    Lines values;
    Lines sums;
    Lines origins;
    size_t widest = 0;
    for (const Operand& operand : condition_.operands) {
      values.push_back(std::to_string(evaluate(operand.size, fault_.point)));
      const std::string working = culprits_.empty() ? "" : working_of(operand);
      Origin origin = origin_of(signature_.graph(), variant_.trace(), operand);
      if (frozen && origin.value == frozen->origin.value) origin = {};
      if (working.empty() && origin.kind == Origin::kUnknown) continue;
      widest = std::max(widest, sums.emplace_back(values.back() + working).size());
      origins.push_back(origin_text(variant_.trace(), origin));
    }
    lines_.push_back(fmt::format("{} {}{}{}", node_text(*condition_.node), condition_.demand,
                                 finding_text(condition_.rule, values), sums.empty() ? "" : ":"));
    for (size_t i = 0; i < sums.size(); ++i) {
      lines_.push_back(origins[i].empty() ? "  " + sums[i]
                                          : fmt::format("  {:{}}   from {}", sums[i], widest, origins[i]));
    }
    if (frozen) add_frozen(*frozen);
  }

  // A condition that is false whatever the sizes was brought about by the last choice that sizes made.
  void add_turning_point() {
    for (size_t i = *fault_.judgement.broken; condition_.holds == 0 && i-- > 0;) {
      const Condition& guard = variant_.condition(i);
      if (guard.rule != Rule::kGuard ||
          std::ranges::none_of(variant_.symbols_of(i), [&](int id) { return contains(culprits_, id); }))
        continue;
      // The node that cannot run has said what is wrong with the value.
      if (guard.node == condition_.node && signature_.symbol(variant_.symbols_of(i)[0]).is_value) return;
      const char* effect = guard.node->op == "Squeeze" ? "drops that axis too"
                           : guard.node->op == "If"    ? "takes this branch"
                                                       : "gives other shapes";
      return lines_.push_back(fmt::format("with {}, {} {}", condition_text(guard.holds, names_of(signature_)),
                                          node_text(*guard.node), effect));
    }
  }

  void add_frozen(const FrozenSize& frozen) {
    const std::string name = sizes_input_of(*condition_.node);
    Lines numbers;
    for (const int64_t size : evaluate(*variant_.trace().values.at(name).elements, fault_.point)) {
      numbers.push_back(std::to_string(size));
    }
    const std::string subject = frozen.origin.value == name
                                    ? fmt::format("its sizes [{}] are", join(numbers, ", "))
                                    : fmt::format("the {} in its sizes [{}] is", frozen.size, join(numbers, ", "));
    lines_.push_back(fmt::format("{} the constant '{}', frozen at export", subject, frozen.origin.value));
  }

  // The broken condition with all that does not matter here cancelled.
  Dim relation() const {
    return cancel_factors(tidy({condition_.holds})[0], [&](Dim factor) { return evaluate(factor, fault_.point) != 0; });
  }

  void add_relation() {
    if (SymbolFinder()(relation()).size() < 2) return;
    const std::string text = condition_text(relation(), names_of(signature_));
    // Where one axis is at fault, its own rule says more than a long relation.
    if (text.size() <= (culprits_.size() == 1 ? kLongestAside : kLongestFormula))
      lines_.push_back("the model needs: " + text);
  }

  void add_axis_rule(int id, Problem& problem) {
    const int64_t got = signature_.size_at(given_, id);
    Budget budget(variants_);
    // With no valid point to stand on, only the axis's own conditions can be asked.
    const Probe::Filter filter = nearest_ ? nullptr : only_on({id});
    Probe probe(variants_, budget, filter);
    const Point& around = nearest_ ? *nearest_ : fault_.point;
    const ValidSet sizes = probe.valid_sizes(around, id);

    std::optional<ValueSet> values;
    if (signature_.symbol(id).is_value) values.emplace(variants_, filter, around, id, sizes);

    std::vector<std::optional<int64_t>> found{
        values ? values->below(got) : sizes.at_or_below(got - 1),
        values ? values->above(got) : sizes.at_or_above(std::max<int64_t>(got, 0) + 1)};
    if (nearest_) {
      const int64_t mended = signature_.size_at(*nearest_, id);
      std::optional<int64_t>& side = found[mended < got ? 0 : 1];
      if (!side || std::abs(mended - got) < std::abs(*side - got)) side = mended;
    }
    Lines numbers;
    for (const std::optional<int64_t>& size : found) {
      // Beyond what was checked a set only guesses, so each size is judged.
      Point point = around;
      if (size) signature_.set_size(point, id, *size);
      if (!size || *size > kLargestAxis || !(values ? passes_afresh(filter, point) : probe.passes(point))) continue;
      if (!signature_.symbol(id).is_value) problem.nearest.push_back(*size);
      numbers.push_back(std::to_string(*size));
    }
    if (!signature_.symbol(id).is_value) {
      problem.axis = signature_.symbol(id).axis;
      problem.got = got;
    }
    if (values ? values->rough_count() > 0 : sizes.at_or_above(1).has_value())
      lines_.push_back(rule_text(id, sizes, values, around));
    if (!numbers.empty() && (values ? values->rough_count() != 1 : !sizes.only())) {
      lines_.push_back(fmt::format("nearest that work{}: {}", numbers.size() == 1 ? "s" : "", join(numbers, ", ")));
    }
  }

  // The search for an axis's values uses up the traces of its budget.
  bool passes_afresh(const Probe::Filter& filter, const Point& point) const {
    Budget budget(variants_);
    return Probe(variants_, budget, filter).passes(point);
  }

  std::string rule_text(int id, const ValidSet& sizes, const std::optional<ValueSet>& values,
                        const Point& around) const {
    Budget budget(variants_);
    const bool is_own = SymbolFinder()(relation()).size() == 1;
    const Probe::Filter alone = [&, own = only_on({id})](const Variant& variant, size_t i) {
      return own(variant, i) || (is_own && variant.condition(i).holds == condition_.holds);
    };
    const ValidSet own_sizes = Probe(variants_, budget, alone).valid_sizes(around, id);
    const bool stands_alone =
        values ? values->has_same_values({variants_, alone, around, id, own_sizes}) : own_sizes.has_same_sizes(sizes);
    std::string text = fmt::format("{}{} must be ", stands_alone ? "" : "with the other sizes as they are, ",
                                   signature_.local_name(id));
    if (values) return text + values->words() + values->checked_words();
    text += sizes.is_everything() ? "at least 1" : sizes.words();
    if (sizes.checked_up_to()) text += fmt::format(" (checked up to {})", *sizes.checked_up_to());
    return text;
  }

  const Variants& variants_;
  const Signature& signature_;
  const Point& given_;
  const Fault& fault_;
  const std::optional<Point>& nearest_;
  const Variant& variant_;
  const Condition& condition_;
  const SymbolSet& symbols_;
  SymbolSet culprits_;
  Lines lines_;
};

std::string nearest_text(const Signature& signature, const Point& given, const Point& nearest,
                         const std::vector<Problem>& problems) {
  const std::vector<Port>& inputs = signature.graph().inputs;
  Lines changes;
  bool only_values = true;
  for (size_t i = 0; i < inputs.size(); ++i) {
    for (const bool as_values : {false, true}) {
      const std::string text = input_text(signature, i, as_values, nearest);
      const bool is_named = !as_values && std::ranges::count(problems, inputs[i].name, &Problem::input) > 0 &&
                            std::ranges::count(signature.value_inputs(), inputs[i].name) == 0;
      if (!is_named && text == input_text(signature, i, as_values, given)) continue;
      only_values = only_values && as_values;
      changes.push_back(inputs.size() == 1 ? text : inputs[i].name + "=" + text);
    }
  }
  if (changes.empty()) return "";
  return fmt::format("\n  {} {}",
                     only_values           ? "nearest values that work:"
                     : changes.size() == 1 ? "nearest shape that works:"
                                           : "nearest shapes that work:",
                     join(changes, " "));
}

}  // namespace

std::string finding_text(Rule rule, const std::vector<std::string>& sizes) {
  if (sizes.size() != 2) return "";
  switch (rule) {
    case Rule::kEqual:
    case Rule::kBroadcast: return fmt::format(", and they are {} and {}", sizes[0], sizes[1]);
    case Rule::kAtLeast: return fmt::format(", and {} is less than {}", sizes[0], sizes[1]);
    case Rule::kDivides: return fmt::format(", and {} is not a multiple of {}", sizes[0], sizes[1]);
    default: return "";
  }
}

Verdict refuse(const Variants& variants, const Point& point, std::vector<Problem> problems) {
  const Signature& signature = variants.signature();
  const Repair mended = repair(variants, point);
  // The axes of an input of the wrong rank were only guessed.
  SymbolSet blamed;
  for (int id = 0; id < signature.count(); ++id) {
    const auto is_guessed = [&](const Problem& each) {
      return each.input == signature.input_of(id).name && !each.axis;
    };
    if (std::ranges::any_of(problems, is_guessed)) blamed.push_back(id);
  }
  for (const Fault& fault : mended.faults) {
    // A fault that rests on a size already changed is about a shape that nobody asked for.
    const SymbolSet& symbols = fault.judgement.variant->symbols_of(*fault.judgement.broken);
    const bool is_after_effect = std::ranges::any_of(symbols, [&](int id) { return contains(blamed, id); });
    if (!is_after_effect) problems.push_back(FaultWriter(variants, point, fault, mended.point).write());
    blamed = united(blamed, fault.moved);
  }

  Verdict verdict;
  Lines messages;
  for (const Problem& problem : problems) {
    if (messages.size() < kMostProblemsPrinted) messages.push_back(problem.message);
  }
  if (problems.size() > messages.size())
    messages.push_back(fmt::format("and {} more", problems.size() - messages.size()));
  verdict.refusal = join(messages, "\n");
  if (mended.point) {
    verdict.nearest = signature.shapes_at(*mended.point);
    verdict.nearest_values = signature.values_at(*mended.point);
    verdict.refusal += nearest_text(signature, point, *mended.point, problems);
  }
  verdict.problems = std::move(problems);
  return verdict;
}

}  // namespace pliant
