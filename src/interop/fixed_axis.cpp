#include "interop/fixed_axis.h"

#include "contract/rules.h"

namespace pliant::interop {

std::string weight_that_fixes(const Graph& graph, size_t input, size_t axis) {
  Graph freed = graph;
  (*freed.inputs[input].shape)[axis].size.reset();
  try {
    const Variants variants(freed, std::make_shared<DimPool>());
    const Rules rules = derive_rules(variants);
    const Origin origin = what_fixes(variants, rules, *variants.signature().symbol_at(input, axis));
    return origin.kind == Origin::kWeight ? origin_text(rules.variant->trace(), origin) : "";
  } catch (const Error&) {
    return "";  // the graph needs this axis to be a constant, as a list of sizes does
  }
}

}  // namespace pliant::interop
