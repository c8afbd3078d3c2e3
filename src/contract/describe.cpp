#include "contract/describe.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "contract/batch_axes.h"
#include "contract/formula.h"
#include "contract/rules.h"
#include "contract/run_time.h"
#include "contract/sampler.h"
#include "contract/value_set.h"
#include "contract/warnings.h"

namespace pliant {
namespace {

constexpr size_t kLongestFormula = 100;
constexpr size_t kShortestAbbreviated = 24;
constexpr size_t kMostDefinitions = 24;

bool is_condition(Dim dim) { return dim.kind() >= DimKind::kIsZero && dim.kind() <= DimKind::kOr; }

class Describer {
 public:
  explicit Describer(const Variants& variants)
      : variants_(variants),
        signature_(variants.signature()),
        rules_(derive_rules(variants)),
        trace_(rules_.variant->trace()),
        batch_(batch_symbols(variants, rules_)) {
    for (int id = 0; id < signature_.count(); ++id) names_.push_back(signature_.name(id));
    for (size_t i = 0; i < trace_.run_time_sizes.size(); ++i) names_.push_back(run_time_name(i));
  }

  Description run() {
    add_inputs();
    add_formulas();
    add_caveats();
    description_.runtime_checks = runtime_checks(signature_, trace_);
    if (rules_.example) description_.warnings = standing_warnings(signature_, trace_);
    return std::move(description_);
  }

 private:
  SymbolNames names() const {
    return [this](int id) { return names_[static_cast<size_t>(id)]; };
  }

  AxisDescription free_axis(int id) {
    const ValidSet& sizes = rules_.sizes[static_cast<size_t>(id)];
    AxisDescription axis{.text = signature_.name(id),
                         .size = sizes.only(),
                         .rule = sizes.words(),
                         .fixed_by = origin_text(trace_, what_fixes(variants_, rules_, id)),
                         .checked_up_to = sizes.checked_up_to(),
                         .is_batch = contains(batch_, id)};
    if (contains(rules_.sampled, id))
      axis.checked_up_to = std::min(axis.checked_up_to.value_or(kLargestSampled), kLargestSampled);
    if (!sizes.is_everything()) description_.conditions.push_back(fmt::format("{} must be {}", axis.text, axis.rule));
    return axis;
  }

  void add_inputs() {
    const std::vector<Port>& inputs = signature_.graph().inputs;
    for (size_t i = 0; i < inputs.size(); ++i) {
      PortDescription port{inputs[i].name, inputs[i].type};
      port.sets_shape = std::ranges::count(signature_.value_inputs(), port.name) > 0;
      for (size_t axis = 0; inputs[i].shape && axis < inputs[i].shape->size(); ++axis) {
        const std::optional<int64_t> size = (*inputs[i].shape)[axis].size;
        port.axes.push_back(size ? AxisDescription{std::to_string(*size), size}
                                 : free_axis(*signature_.symbol_at(i, axis)));
      }
      description_.inputs.push_back(std::move(port));
    }
    for (int id = 0; id < signature_.count(); ++id) {
      const ValidSet& sizes = rules_.sizes[static_cast<size_t>(id)];
      if (!signature_.symbol(id).is_value || sizes.is_everything()) continue;
      description_.relations.push_back(
          fmt::format("{} must be {}", signature_.name(id), own_rule(variants_, rules_, id)));
    }
  }

  // Gives names to the long parts that long formulas share.
  Dims abbreviated(const Dims& formulas) {
    Dims long_ones;
    for (const Dim formula : formulas) {
      const std::string text = is_condition(formula) ? condition_text(formula, names()) : to_string(formula, names());
      if (text.size() > kLongestFormula) long_ones.push_back(formula);
    }
    std::unordered_map<Dim, int> uses;
    for (const Dim part : parts_of(long_ones)) {
      for (const Dim operand : part.operands()) ++uses[operand];
    }
    return rewrite(formulas, [&](Dim original, Dim part) {
      if (uses[original] < 2 || is_condition(part) || description_.definitions.size() == kMostDefinitions) return part;
      const std::string text = to_string(part, names());
      if (text.size() < kShortestAbbreviated) return part;
      names_.push_back(fmt::format("t{}", description_.definitions.size() + 1));
      description_.definitions.push_back(names_.back() + " = " + text);
      return variants_.dims()->symbol(static_cast<int>(names_.size()) - 1, part.bounds());
    });
  }

  void add_formulas() {
    Dims formulas;
    const std::vector<Port>& outputs = signature_.graph().outputs;
    for (size_t i = 0; i < outputs.size() && trace_.complete; ++i) {
      for (const Dim size : trace_.values.at(outputs[i].name).shape) formulas.push_back(size);
    }
    for (const Relation& relation : rules_.relations) formulas.push_back(relation.holds);
    formulas =
        abbreviated(tied(simplify_within(signature_, rules_, formulas), formulas.size() - rules_.relations.size()));

    auto next = formulas.begin();
    for (const Port& output : outputs) {
      PortDescription port{output.name, trace_.complete ? trace_.values.at(output.name).type : output.type};
      for (size_t axis = 0; trace_.complete && axis < trace_.values.at(output.name).shape.size(); ++axis) {
        const Dim size = *next++;
        const SymbolSet symbols = SymbolFinder()(size);
        port.axes.push_back({.text = to_string(size, names()),
                             .size = size.is_constant() ? std::optional(size.constant()) : std::nullopt,
                             .is_batch = !symbols.empty() && includes(batch_, symbols)});
      }
      description_.outputs.push_back(std::move(port));
    }
    for (const Relation& relation : rules_.relations) {
      const std::string text = condition_text(*next++, names());
      description_.relations.push_back(relation.node != nullptr ? text + "   for " + node_text(*relation.node) : text);
    }
    for (const std::string& relation : description_.relations) description_.conditions.push_back(relation);
  }

  // Within the first `count` formulas, a broadcast of sizes that some relation makes equal is just one of them.
  Dims tied(Dims formulas, size_t count) const {
    const Dims relations(formulas.begin() + static_cast<ptrdiff_t>(count), formulas.end());
    formulas.resize(count);
    formulas = rewrite(formulas, [&](Dim /*original*/, Dim part) {
      const bool is_tied = part.kind() == DimKind::kBroadcast &&
                           std::ranges::count(relations, equal(part.operands()[0], part.operands()[1])) > 0;
      return is_tied ? part.operands()[0] : part;
    });
    formulas.insert(formulas.end(), relations.begin(), relations.end());
    return formulas;
  }

  void add_caveats() {
    std::vector<std::string>& caveats = description_.caveats;
    if (!rules_.example)
      caveats.emplace_back("no shape that this model accepts was found; check one to see what fails");
    for (const Relation& guard : rules_.guards) {
      caveats.push_back(fmt::format("this describes shapes where {}; elsewhere {} goes another way, so check those",
                                    condition_text(guard.holds, names()),
                                    guard.node != nullptr ? node_text(*guard.node) : "the graph"));
    }
    if (!signature_.value_inputs().empty()) {
      caveats.push_back(fmt::format("formulas take the values of {} to be whole numbers from 1 up",
                                    quoted_list(signature_.value_inputs())));
    }
    if (rules_.left_out > 0) {
      caveats.push_back(fmt::format("{} more {} from these in every sample tried, with sizes up to {}", rules_.left_out,
                                    rules_.left_out == 1 ? "condition followed" : "conditions followed",
                                    kLargestSampled));
    }
  }

  const Variants& variants_;
  const Signature& signature_;
  Rules rules_;
  const Trace& trace_;
  SymbolSet batch_;
  // The symbols' names, then those of the sizes that only a run tells, then the abbreviations'.
  std::vector<std::string> names_;
  Description description_;
};

std::string port_line(const PortDescription& port, size_t name_width) {
  std::vector<std::string> axes;
  for (const AxisDescription& axis : port.axes) axes.push_back(axis.text);
  return fmt::format("  {:{}}  {}  [{}]{}\n", port.name, name_width, name_of(port.type), join(axes, ", "),
                     port.sets_shape ? "  its values set a shape" : "");
}

std::string axis_lines(const PortDescription& port) {
  size_t width = 0;
  for (const AxisDescription& axis : port.axes) width = std::max(width, axis.rule.empty() ? 0 : axis.text.size());
  std::string text;
  for (const AxisDescription& axis : port.axes) {
    if (axis.rule.empty()) continue;
    text += fmt::format("    {:{}}  {}", axis.text + ":", width + 1, axis.rule);
    if (!axis.fixed_by.empty()) text += ", fixed by " + axis.fixed_by;
    if (axis.is_batch) text += " (a batch axis: rows never mix)";
    text += axis.checked_up_to ? fmt::format(" (checked up to {})\n", *axis.checked_up_to) : "\n";
  }
  return text;
}

std::string ports_section(std::string_view title, const std::vector<PortDescription>& ports) {
  size_t width = 0;
  for (const PortDescription& port : ports) width = std::max(width, port.name.size());
  std::string text = ports.empty() ? "" : fmt::format("{}\n", title);
  for (const PortDescription& port : ports) text += port_line(port, width) + axis_lines(port);
  return text;
}

std::string section(std::string_view title, const std::vector<std::string>& lines) {
  return lines.empty() ? "" : fmt::format("{}\n  {}\n", title, join(lines, "\n  "));
}

}  // namespace

Description describe(const Variants& variants) { return Describer(variants).run(); }

std::string to_string(const Description& description) {
  return ports_section("inputs", description.inputs) + section("the sizes must also meet", description.relations) +
         ports_section("outputs", description.outputs) + section("where", description.definitions) +
         section("only a run can tell", description.runtime_checks) + section("warnings", description.warnings) +
         section("notes", description.caveats);
}

}  // namespace pliant
