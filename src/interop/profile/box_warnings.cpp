#include <fmt/core.h>

#include <algorithm>

#include "contract/formula.h"
#include "contract/value_set.h"
#include "interop/profile/check_ranges.h"

namespace pliant::interop {
namespace {

/// Sets repeat, so a gap that is not among this many sizes is very rare.
constexpr int64_t kMostSizesSearched = 1 << 16;
constexpr size_t kLongestRelation = 200;

std::optional<int64_t> first_gap(const ValidSet& sizes, int64_t low, int64_t high) {
  for (int64_t size = std::max<int64_t>(low, 1); size <= std::min(high, low + kMostSizesSearched); ++size) {
    if (!sizes.contains(size)) return size;
  }
  return std::nullopt;
}

/// Whether the relation fails where one axis leaves opt alone.
bool breaks_inside(const RangeFitter& fitter, Dim relation, const Box& box) {
  const Signature& signature = fitter.signature();
  for (int id = 0; id < signature.count(); ++id) {
    const auto at = [&](Corner corner) { return signature.size_at(box[corner], id); };
    const ValidSet& sizes = fitter.rules().sizes[id];
    for (const int64_t size : {at(kMin), at(kMax), sizes.at_or_above(at(kOpt) + 1).value_or(at(kOpt)),
                               sizes.at_or_below(at(kOpt) - 1).value_or(at(kOpt))}) {
      Point point = box[kOpt];
      for (const int other : fitter.tied_to(id)) signature.set_size(point, other, std::clamp(size, at(kMin), at(kMax)));
      if (evaluate(relation, point) == 0) return true;
    }
  }
  return false;
}

}  // namespace

std::vector<std::string> box_warnings(const RangeFitter& fitter, const Box& box) {
  const Signature& signature = fitter.signature();
  std::vector<std::string> warnings;
  for (int id = 0; id < signature.count(); ++id) {
    const ValidSet& sizes = fitter.rules().sizes[id];
    const auto gap = first_gap(sizes, signature.size_at(box[kMin], id), signature.size_at(box[kMax], id));
    if (!gap) continue;
    warnings.push_back(fmt::format("the range holds sizes that the model refuses, such as {}: {} must be {}", *gap,
                                   signature.name(id), own_rule(fitter.variants(), fitter.rules(), id)));
  }
  for (const Relation& relation : fitter.rules().relations) {
    if (!breaks_inside(fitter, relation.holds, box)) continue;
    const std::string text = condition_text(relation.holds, names_of(signature));
    warnings.push_back("the range holds shapes that the model refuses: " +
                       (text.size() <= kLongestRelation ? "it needs " + text : "'pliant inspect' gives the rule"));
  }
  for (size_t input = 0; input < signature.graph().inputs.size(); ++input) {
    const Port& port = signature.graph().inputs[input];
    if (!fitter.has_values(input) || !is_float(port.type)) continue;
    warnings.push_back(
        fmt::format("the values of '{}' set a shape, and TensorRT takes those as integers, not {}; "
                    "'pliant export --value' fixes them in the file",
                    port.name, name_of(port.type)));
  }
  return warnings;
}

}  // namespace pliant::interop
