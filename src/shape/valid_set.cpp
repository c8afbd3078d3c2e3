#include "shape/valid_set.h"

#include <fmt/core.h>

#include <algorithm>

#include "shape/evaluate.h"

namespace pliant {
namespace {

constexpr size_t kMostRunsListed = 6;

using Runs = std::vector<Interval>;

// The smallest period of answers[from...], if the stretch shows it at least `repeats` times.
std::optional<size_t> find_period(const std::vector<bool>& answers, size_t from, size_t repeats) {
  // Knuth-Morris-Pratt: the period is the length less that of the longest proper prefix that is also a suffix.
  const size_t length = answers.size() - from;
  if (length == 0) return std::nullopt;
  std::vector<size_t> border(length, 0);
  for (size_t i = 1; i < length; ++i) {
    size_t k = border[i - 1];
    while (k > 0 && answers[from + i] != answers[from + k]) k = border[k - 1];
    border[i] = k + (answers[from + i] == answers[from + k] ? 1 : 0);
  }
  const size_t period = length - border.back();
  return period * repeats <= length ? std::optional(period) : std::nullopt;
}

template <typename Test>
Runs runs_where(int64_t first, int64_t last, const Test& test) {
  Runs runs;
  for (int64_t value = first; value <= last; ++value) {
    if (!test(value)) continue;
    if (runs.empty() || runs.back().high != value - 1) runs.push_back({value, value});
    runs.back().high = value;
  }
  return runs;
}

std::string span_words(int64_t low, int64_t high) {
  return low == high ? std::to_string(low) : fmt::format("{} {} {}", low, high == low + 1 ? "or" : "to", high);
}

std::string list_words(const Runs& runs) {
  std::vector<std::string> items;
  const size_t listed = runs.size() > kMostRunsListed + 1 ? kMostRunsListed : runs.size();
  for (size_t i = 0; i < listed; ++i) {
    if (runs[i].high == runs[i].low + 1) items.push_back(std::to_string(runs[i].low));
    items.push_back(runs[i].high > runs[i].low + 1 ? span_words(runs[i].low, runs[i].high)
                                                   : std::to_string(runs[i].high));
  }
  int64_t others = 0;
  for (size_t i = listed; i < runs.size(); ++i) others += runs[i].high - runs[i].low + 1;
  if (others > 0) items.push_back(fmt::format("one of {} more up to {}", others, runs.back().high));
  std::string text;
  for (size_t i = 0; i < items.size(); ++i) text += (i == 0 ? "" : i + 1 == items.size() ? " or " : ", ") + items[i];
  return text;
}

std::string cycle_words(const std::vector<bool>& cycle) {
  const auto period = static_cast<int64_t>(cycle.size());
  if (period == 2) return cycle[0] ? "even" : "odd";
  std::string multiple = fmt::format("a multiple of {}", period);
  const Runs runs = runs_where(0, period - 1, [&](int64_t remainder) { return cycle[remainder]; });
  const bool wraps = cycle.front() && cycle.back();
  if (runs.size() != (wraps ? 2 : 1)) return fmt::format("{} plus {}", multiple, list_words(runs));
  if (!cycle[0]) {
    const auto [low, high] = runs[0];
    if (low == 1 && high == period - 1) return "anything but " + multiple;
    if (period - high < low) return fmt::format("{} below {}", span_words(period - high, period - low), multiple);
    return fmt::format("{} above {}", span_words(low, high), multiple);
  }
  const int64_t above = runs[0].high;
  const int64_t below = wraps ? period - runs[1].low : 0;
  const auto reach = [](int64_t count) { return count == 1 ? "1" : fmt::format("up to {}", count); };
  if (above == 0 && below == 0) return multiple;
  if (above == 0) return fmt::format("{}, or {} below one", multiple, reach(below));
  if (below == 0) return fmt::format("{}, or {} above one", multiple, reach(above));
  return fmt::format("{}, or {} below or {} above one", multiple, reach(below), reach(above));
}

}  // namespace

ValidSet::ValidSet(std::vector<bool> answers, std::optional<Periodicity> proof) {
  std::optional<size_t> period;
  if (proof) {
    const auto proved = static_cast<size_t>(proof->period);
    const auto from = static_cast<size_t>(proof->from - 1);
    while (answers.size() < from + 2 * proved) answers.push_back(answers[answers.size() - proved]);
    period = find_period(answers, from, 2);
  } else {
    checked_up_to_ = static_cast<int64_t>(answers.size());
    period = find_period(answers, answers.size() / 2, 2);
  }
  cycle_.assign(period.value_or(1), false);
  for (size_t size = answers.size() - period.value_or(0) + 1; size <= answers.size(); ++size) {
    cycle_[size % cycle_.size()] = answers[size - 1];
  }
  while (!answers.empty() && answers.back() == cycle_[answers.size() % cycle_.size()]) answers.pop_back();
  head_ = std::move(answers);
}

bool ValidSet::contains(int64_t size) const {
  if (size < 1) return false;
  const auto index = static_cast<size_t>(size);
  return index <= head_.size() ? head_[index - 1] : cycle_[index % cycle_.size()];
}

std::optional<int64_t> ValidSet::at_or_below(int64_t size) const {
  if (cycle_.size() == 1 && !cycle_[0]) size = std::min(size, static_cast<int64_t>(head_.size()));
  for (; size >= 1; --size) {
    if (contains(size)) return size;
  }
  return std::nullopt;
}

std::optional<int64_t> ValidSet::at_or_above(int64_t size) const {
  const int64_t last = std::max(size, static_cast<int64_t>(head_.size())) + period();
  for (; size <= last; ++size) {
    if (contains(size)) return size;
  }
  return std::nullopt;
}

std::optional<int64_t> ValidSet::only() const {
  const std::optional<int64_t> first = at_or_above(1);
  return first && !at_or_above(*first + 1) ? first : std::nullopt;
}

ValidSet ValidSet::where(Dim condition, int symbol, std::vector<int64_t> point) const {
  const Periodicity own{static_cast<int64_t>(head_.size()) + 1, period()};
  std::optional<Periodicity> proof = combined(own, prove_periodicity({condition}, symbol, point));
  if (checked_up_to_ || (proof && proof->from + proof->period > kMostSizesForProof)) proof.reset();

  DimProgram program;
  const size_t slot = program.add(condition);
  std::vector<int64_t> values(program.size());
  std::vector<bool> answers(proof ? proof->from + proof->period : checked_up_to_.value_or(kCheckedSizes));
  for (size_t i = 0; i < answers.size(); ++i) {
    const int64_t size = static_cast<int64_t>(i) + 1;
    if (!contains(size)) continue;
    point[static_cast<size_t>(symbol)] = size;
    program.run(point, {}, values);
    answers[i] = values[slot] != 0;
  }
  return {std::move(answers), proof};
}

std::string ValidSet::words() const {
  if (cycle_.size() > 1 || cycle_[0]) return pattern_words(std::nullopt);
  const auto largest = static_cast<int64_t>(head_.size());
  const Runs runs = runs_where(1, largest, [&](int64_t size) { return contains(size); });
  if (runs.empty()) return "no size";
  if (runs.size() == 1 && runs[0].low == 1 && largest > 2) return fmt::format("at most {}", largest);
  if (runs.size() > 3) {
    // A pattern that an upper bound cuts off.
    const ValidSet uncut(head_, std::nullopt);
    if (uncut.period() > 1) return uncut.pattern_words(largest);
  }
  return list_words(runs);
}

std::string ValidSet::pattern_words(std::optional<int64_t> largest) const {
  const auto in_cycle = [&](int64_t size) { return cycle_[static_cast<size_t>(size) % cycle_.size()]; };
  const auto head = static_cast<int64_t>(head_.size());
  int64_t last_gap = head;
  while (last_gap >= 1 && !(in_cycle(last_gap) && !contains(last_gap))) --last_gap;
  int64_t smallest = last_gap + 1;
  while (!in_cycle(smallest)) ++smallest;

  std::string bounds;
  if (last_gap > 0) bounds = fmt::format("at least {}", smallest);
  if (largest) bounds = last_gap > 0 ? span_words(smallest, *largest) : fmt::format("at most {}", *largest);
  std::string text = bounds.empty() ? "any size" : bounds;
  if (period() > 1) text = (bounds.empty() ? "" : bounds + " and ") + cycle_words(cycle_);

  const Runs islands =
      runs_where(1, head, [&](int64_t size) { return contains(size) && (size < smallest || !in_cycle(size)); });
  return islands.empty() ? text : fmt::format("{}; or else {}", text, list_words(islands));
}

}  // namespace pliant
