#include "contract/value_set.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "base/text.h"

namespace pliant {
namespace {

// An axis costs a trace for each value.
constexpr int kEffort = 2;
constexpr size_t kMostRuns = 5;
// No set changes its answers beyond these.
constexpr int64_t kFirstValue = -kCheckedSizes;
constexpr int64_t kLastValue = kMostSizesForProof + 1;

ValidSet one_or_nothing(bool has_one) { return {{has_one, false}, Periodicity{2, 1}}; }

std::optional<int64_t> mirrored(std::optional<int64_t> size) { return size ? std::optional(1 - *size) : std::nullopt; }

std::string runs_words(const std::vector<Interval>& runs) {
  const bool is_endless = runs.front().low == kFirstValue && runs.back().high == kLastValue;
  if (is_endless && runs.size() == 1) return "any whole number";
  if (is_endless && runs.size() == 2 && runs[0].high + 2 == runs[1].low)
    return fmt::format("anything but {}", runs[0].high + 1);
  std::vector<std::string> items;
  for (const auto [low, high] : runs) {
    if (low == kFirstValue || high == kLastValue) {
      items.push_back(low == kFirstValue ? fmt::format("at most {}", high) : fmt::format("at least {}", low));
    } else if (high > low + 1) {
      items.push_back(fmt::format("{} to {}", low, high));
    } else {
      for (int64_t value = low; value <= high; ++value) items.push_back(std::to_string(value));
    }
  }
  const std::string last = items.back();
  items.pop_back();
  return items.empty() ? last : join(items, ", ") + " or " + last;
}

}  // namespace

ValueSet::ValueSet(const Variants& variants, Probe::Filter filter, Point point, int symbol, ValidSet positive)
    : positive_(std::move(positive)), is_real_(variants.signature().is_real(symbol)) {
  const Signature& signature = variants.signature();
  Budget budget(variants, kEffort);
  Probe probe(variants, budget, std::move(filter));
  const auto passes = [&](int64_t value) {
    signature.set_size(point, symbol, value);
    return probe.passes(point);
  };
  if (signature.largest(symbol) == 1) positive_ = one_or_nothing(positive_.contains(1));
  if (smallest_value(signature.input_of(symbol).type) == 0) {
    rest_ = one_or_nothing(passes(0));
    return;
  }
  std::vector<bool> answers;
  for (int64_t value = 0; value > kFirstValue; --value) {
    const bool passed = passes(value);
    if (probe.is_exhausted()) break;
    answers.push_back(passed);
  }
  rest_ = {std::move(answers), std::nullopt};
}

std::optional<int64_t> ValueSet::below(int64_t value) const {
  const std::optional<int64_t> found = positive_.at_or_below(value - 1);
  return found ? found : mirrored(rest_.at_or_above(std::max<int64_t>(2 - value, 1)));
}

std::optional<int64_t> ValueSet::above(int64_t value) const {
  const std::optional<int64_t> found = mirrored(rest_.at_or_below(-value));
  return found ? found : positive_.at_or_above(std::max<int64_t>(value + 1, 1));
}

int ValueSet::rough_count() const {
  const auto count = [](const ValidSet& set) { return set.only() ? 1 : set.at_or_above(1) ? 2 : 0; };
  return std::min(count(positive_) + count(rest_), 2);
}

bool ValueSet::has_same_values(const ValueSet& other) const {
  return positive_.has_same_sizes(other.positive_) && rest_.has_same_sizes(other.rest_);
}

std::string ValueSet::words() const {
  std::vector<Interval> runs;
  for (int64_t value = kFirstValue; value <= kLastValue && runs.size() <= kMostRuns; ++value) {
    if (!contains(value)) continue;
    if (runs.empty() || runs.back().high != value - 1) runs.push_back({value, value});
    runs.back().high = value;
  }
  const std::string proviso = is_real_ ? ", if it is whole" : "";
  if (runs.empty()) return is_real_ ? "no whole number" : "no value";
  if (runs.size() <= kMostRuns && positive_.period() == 1 && rest_.period() == 1) return runs_words(runs) + proviso;
  if (!rest_.at_or_above(1)) return "positive and " + positive_.words() + proviso;
  return positive_.words() + (is_real_ ? ", if it is whole and positive" : ", if it is positive");
}

std::string ValueSet::checked_words() const {
  const std::optional<int64_t> low = mirrored(rest_.checked_up_to());
  const std::optional<int64_t> high = positive_.checked_up_to();
  if (low && high) return fmt::format(" (checked from {} to {})", *low, *high);
  if (low) return fmt::format(" (checked down to {})", *low);
  return high ? fmt::format(" (checked up to {})", *high) : "";
}

int64_t smallest_value(DType type) {
  const bool is_unsigned = type == DType::kBool || name_of(type).starts_with('u');
  return is_unsigned ? 0 : -kLargestAxis;
}

std::string own_rule(const Variants& variants, const Rules& rules, int symbol) {
  const Signature& signature = variants.signature();
  const ValidSet& sizes = rules.sizes[static_cast<size_t>(symbol)];
  if (!signature.symbol(symbol).is_value) return sizes.words();
  return ValueSet(variants, only_on({symbol}), rules.example.value_or(signature.usual_point()), symbol, sizes).words();
}

}  // namespace pliant
