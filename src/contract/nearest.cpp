#include "contract/nearest.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <queue>
#include <unordered_set>

#include "contract/value_set.h"
#include "contract/warnings.h"

namespace pliant {
namespace {

// How many sizes are tried on either side of a starting point.
constexpr int64_t kReach = 4096;
constexpr int kMostCombinations = 100'000;
// Changing several axes must be clearly better than changing one.
constexpr double kSeveralAxesPenalty = 1.7;

struct Move {
  Point point;
  double cost = 0;
};

// Positive, and in the order of the numbers.
double magnitude(int64_t number) {
  return number >= 1 ? static_cast<double>(number) : 0.5 / static_cast<double>(1 - number);
}

// Searches for the cheapest change that mends one fault.
class Mender {
 public:
  // `wish` is a further condition that the change must meet.
  Mender(const Variants& variants, Budget& budget, const Fault& fault, Dim wish = 1)
      : variants_(variants),
        signature_(variants.signature()),
        budget_(budget),
        variant_(*fault.judgement.variant),
        broken_(*fault.judgement.broken),
        start_(fault.point),
        wish_(wish),
        symbols_(united(variant_.symbols_of(broken_), variant_.empty_axes())) {
    const auto is_elsewhere = [&](int id) {
      return signature_.symbol(id).input != signature_.symbol(symbols_[0]).input;
    };
    if (std::ranges::any_of(symbols_, is_elsewhere)) faults_ = variant_.checklist().all_false(start_).size();
  }

  std::optional<Point> mend() {
    // A change should break nothing else; failing that, nothing before the fault; failing that, anything goes.
    for (const size_t kept : {variant_.trace().conditions.size(), broken_, size_t{0}}) {
      Probe probe(variants_, budget_, keeping(kept));
      std::map<size_t, SymbolSet> by_input;
      for (auto id = symbols_.rbegin(); id != symbols_.rend(); ++id) try_alone(probe, *id);
      for (const int id : symbols_) by_input[signature_.symbol(id).input].push_back(id);
      for (const auto& [input, symbols] : by_input) try_together(probe, symbols);
      if (!best_ && by_input.size() > 1) try_together(probe, symbols_);
      if (best_) return best_->point;
    }
    return through_guards();
  }

 private:
  // The fault's own conditions, and those of the first `count` that hold now.
  Probe::Filter keeping(size_t count) const {
    std::unordered_set<Dim> kept;
    for (size_t i = 0; i < count; ++i) kept.insert(variant_.condition(i).holds);
    for (const size_t i : variant_.checklist().all_false(start_)) {
      if (i != broken_) kept.erase(variant_.condition(i).holds);
    }
    return [kept = std::move(kept), own = only_on(symbols_)](const Variant& variant, size_t i) {
      return own(variant, i) || kept.contains(variant.condition(i).holds);
    };
  }

  bool passes(Probe& probe, const Point& point) const { return probe.passes(point) && evaluate(wish_, point) != 0; }

  // A value that was given as a size stays positive. One that chooses, such as an axis or a flag, need not.
  int64_t smallest(int id) const {
    const bool is_size = signature_.size_at(start_, id) >= 0 && variant_.condition(broken_).holds != 0;
    const bool stays_positive = !signature_.symbol(id).is_value || signature_.is_real(id) || is_size;
    return stays_positive ? 1 : smallest_value(signature_.input_of(id).type);
  }

  // Ratios count, not differences. The first input is usually the picture, which the others should follow.
  double cost_of(int id, int64_t size) const {
    const int64_t given = std::max(signature_.size_at(start_, id), std::min<int64_t>(smallest(id), 0));
    const double ratio = std::log(magnitude(size) / magnitude(given));
    return ratio * ratio * (signature_.symbol(id).input == 0 ? 2 : 1);
  }

  // Of several inputs that disagree, the odd one out should change.
  void offer(const Point& point, double cost) {
    if (faults_ > 1)
      cost /= static_cast<double>(faults_ - std::min(faults_ - 1, variant_.checklist().all_false(point).size()));
    if (!best_ || cost < best_->cost * (1 - 1e-9)) best_ = Move{point, cost};
  }

  // Offers the first size that passes on either side of `centre`.
  bool scan(Probe& probe, int id, int64_t centre) {
    Point point = start_;
    bool found = false;
    std::array<bool, 2> is_open{true, true};
    for (int64_t distance = 0; distance <= kReach && (is_open[0] || is_open[1]) && !probe.is_exhausted(); ++distance) {
      for (const size_t side : {0, 1}) {
        const int64_t size = side == 0 ? centre + distance : centre - distance;
        is_open[side] = is_open[side] && size >= smallest(id) && size <= kLargestAxis &&
                        (!best_ || cost_of(id, size) <= best_->cost * static_cast<double>(faults_));
        if (!is_open[side]) continue;
        signature_.set_size(point, id, size);
        if (!passes(probe, point)) continue;
        offer(point, cost_of(id, size));
        found = true;
        is_open[side] = false;
      }
    }
    return found;
  }

  // Where the condition's two sizes change their order, which is where a far-off valid size is likely to be.
  std::optional<int64_t> crossing(int id, int64_t given) const {
    const std::vector<Operand>& operands = variant_.condition(broken_).operands;
    if (operands.size() < 2) return std::nullopt;
    Point point = start_;
    const auto order = [&](int64_t size) {
      signature_.set_size(point, id, size);
      return evaluate(operands[0].size, point) <=> evaluate(operands[1].size, point);
    };
    const auto given_order = order(given);
    for (int64_t far : {kLargestAxis, int64_t{1}}) {
      if (order(far) == given_order) continue;
      for (int64_t near = given; std::abs(far - near) > 1;) {
        const int64_t middle = (near + far) / 2;
        (order(middle) == given_order ? near : far) = middle;
      }
      return far;
    }
    return std::nullopt;
  }

  void try_alone(Probe& probe, int id) {
    const int64_t given = std::max(signature_.size_at(start_, id), smallest(id));
    if (scan(probe, id, given)) return;
    const int64_t centre = crossing(id, given).value_or(1);
    if (std::abs(centre - given) > kReach) scan(probe, id, centre);
  }

  // What the coupled conditions see of one symbol: the largest parts of them that depend on it alone.
  Dims faces_of(int id) {
    Dims conditions;
    for (const Condition& condition : variant_.trace().conditions) conditions.push_back(condition.holds);
    std::unordered_set<Dim> faces;
    for (const Dim part : parts_of(conditions)) {
      if (symbols_in_(part).size() < 2) continue;
      for (const Dim operand : part.operands()) {
        if (symbols_in_(operand) == SymbolSet{id}) faces.insert(operand);
      }
    }
    return {faces.begin(), faces.end()};
  }

  // The sizes worth trying for one symbol, cheapest first: of those that look alike to the coupled conditions, one.
  std::vector<int64_t> candidates(int id) {
    DimProgram program;
    std::vector<size_t> slots;
    for (const Dim face : faces_of(id)) slots.push_back(program.add(face));
    std::vector<int64_t> values(program.size());
    Probe own(variants_, budget_, only_on({id}));
    Point point = start_;
    std::vector<int64_t> sizes;
    const auto walk = [&](int64_t first, int64_t last, int64_t step, std::vector<int64_t> previous) {
      std::vector<int64_t> first_look;
      std::vector<int64_t> look(slots.size());
      for (int64_t size = first; (last - size) * step >= 0 && !own.is_exhausted(); size += step) {
        signature_.set_size(point, id, size);
        program.run(point, {}, values);
        budget_.instructions -= static_cast<int64_t>(program.size());
        for (size_t i = 0; i < slots.size(); ++i) look[i] = values[slots[i]];
        if ((look == previous && !slots.empty()) || !own.passes(point)) continue;
        if (size == first) first_look = look;
        sizes.push_back(size);
        previous = look;
      }
      return first_look;
    };
    const int64_t given = std::max<int64_t>(signature_.size_at(start_, id), 1);
    const std::vector<int64_t> given_look = walk(given, std::min(given + kReach, kLargestAxis), 1, {});
    walk(std::min(given - 1, 2 * kReach), 1, -1, given_look);
    std::vector<std::pair<double, int64_t>> ranked;
    for (const int64_t size : sizes) ranked.emplace_back(cost_of(id, size), size);
    std::sort(ranked.begin(), ranked.end());
    for (size_t i = 0; i < sizes.size(); ++i) sizes[i] = ranked[i].second;
    return sizes;
  }

  // Tries combinations of the symbols' candidates in the order of their cost.
  void try_together(Probe& probe, const SymbolSet& symbols) {
    if (symbols.size() < 2) return;
    std::vector<std::vector<int64_t>> sizes;
    for (const int id : symbols) {
      if (!candidates_.contains(id)) candidates_[id] = candidates(id);
      if (sizes.emplace_back(candidates_[id]).empty()) return;
    }
    struct Choice {
      double cost = 0;
      std::vector<uint32_t> picks;
      // Only picks from this one on are advanced, so that each combination is reached once.
      size_t first_free = 0;
      bool operator<(const Choice& other) const { return cost > other.cost; }
    };
    Choice first{.picks = std::vector<uint32_t>(symbols.size(), 0)};
    for (size_t k = 0; k < symbols.size(); ++k) first.cost += cost_of(symbols[k], sizes[k][0]);
    std::priority_queue<Choice> queue;
    queue.push(first);
    Point point = start_;
    for (int tried = 0; tried < kMostCombinations && !queue.empty() && !probe.is_exhausted(); ++tried) {
      const Choice choice = queue.top();
      queue.pop();
      if (best_ && choice.cost * kSeveralAxesPenalty >= best_->cost) return;
      for (size_t k = 0; k < symbols.size(); ++k) signature_.set_size(point, symbols[k], sizes[k][choice.picks[k]]);
      if (passes(probe, point)) return offer(point, choice.cost * kSeveralAxesPenalty);
      for (size_t k = choice.first_free; k < symbols.size(); ++k) {
        const uint32_t pick = choice.picks[k];
        if (pick + 1 == sizes[k].size()) continue;
        Choice next{choice.cost + cost_of(symbols[k], sizes[k][pick + 1]) - cost_of(symbols[k], sizes[k][pick]),
                    choice.picks, k};
        ++next.picks[k];
        queue.push(std::move(next));
      }
      budget_.instructions -= 40;
    }
  }

  // Where nothing helps on this path through the graph, another path may.
  std::optional<Point> through_guards() {
    Probe probe(variants_, budget_, keeping(0));
    for (size_t i = broken_; i-- > 0;) {
      if (variant_.condition(i).rule != Rule::kGuard) continue;
      for (const int id : variant_.symbols_of(i)) try_alone(probe, id);
    }
    return best_ ? std::optional(best_->point) : std::nullopt;
  }

  const Variants& variants_;
  const Signature& signature_;
  Budget& budget_;
  const Variant& variant_;
  size_t broken_;
  const Point& start_;
  Dim wish_;
  SymbolSet symbols_;
  // How many conditions are false, where that can tell which input is wrong.
  size_t faults_ = 1;
  SymbolFinder symbols_in_;
  std::map<int, std::vector<int64_t>> candidates_;
  std::optional<Move> best_;
};

// The closest sizes that a frozen reshape takes may only run by moving pixels into the batch, which helps nobody.
std::optional<Point> mend_keeping_the_batch(const Variants& variants, const Fault& fault) {
  const Variant& variant = *fault.judgement.variant;
  const std::optional<Dim> wish =
      keeps_the_batch(variants.signature(), variant.trace(), variant.condition(*fault.judgement.broken).node);
  if (!wish) return std::nullopt;
  Budget budget(variants);
  return Mender(variants, budget, fault, *wish).mend();
}

Repair repair_stepwise(const Variants& variants, Point point) {
  Repair result;
  Budget budget(variants, 2);
  for (int round = 0; round < 2 * variants.signature().count() + 2; ++round) {
    const Judgement judgement = variants.judge(point);
    if (judgement.ok()) {
      result.point = point;
      break;
    }
    Fault& fault = result.faults.emplace_back(Fault{judgement, point});
    std::optional<Point> mended = mend_keeping_the_batch(variants, fault);
    if (!mended) mended = Mender(variants, budget, fault).mend();
    if (!mended || *mended == point) break;
    for (int id = 0; id < variants.signature().count(); ++id) {
      if ((*mended)[id] != point[id]) fault.moved.push_back(id);
    }
    point = *mended;
  }
  return result;
}

}  // namespace

Repair repair(const Variants& variants, Point point) {
  Repair result = repair_stepwise(variants, point);
  if (result.point) return result;
  // Any valid point is better than none. Bring back as many of the given sizes as it allows.
  for (const int64_t side : {256, 24, 6, 1}) {
    const Point start = variants.signature().usual_point(side);
    if (!result.point && start != point) result.point = repair_stepwise(variants, start).point;
  }
  for (size_t id = 0; result.point && id < point.size(); ++id) {
    Point closer = *result.point;
    closer[id] = point[id];
    if (variants.judge(closer).ok()) result.point = closer;
  }
  return result;
}

}  // namespace pliant
