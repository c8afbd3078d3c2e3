#include "interop/profile/range_fitter.h"

#include <algorithm>
#include <map>

#include "contract/nearest.h"

namespace pliant::interop {
namespace {

constexpr int kMostRounds = 4;

}  // namespace

std::vector<SymbolSet> axes_named_alike(const Signature& signature) {
  std::map<std::string, SymbolSet> by_name;
  for (int id = 0; id < signature.count(); ++id) {
    const Symbol& symbol = signature.symbol(id);
    if (!symbol.is_value) by_name[(*signature.input_of(id).shape)[symbol.axis].name].push_back(id);
  }
  std::vector<SymbolSet> groups;
  for (const auto& [name, ids] : by_name) {
    if (!name.empty() && ids.size() > 1) groups.push_back(ids);
  }
  return groups;
}

bool are_equal_at(const SymbolSet& axes, const Point& point) {
  return std::ranges::all_of(axes, [&](int id) { return point[id] == point[axes[0]]; });
}

RangeFitter::RangeFitter(const Variants& variants)
    : variants_(variants), signature_(variants.signature()), rules_(derive_rules(variants)) {
  for (const SymbolSet& axes : axes_named_alike(signature_)) {
    const auto all_can_take = [&](int id) {
      Point point = *rules_.example;
      for (const int other : axes) point[other] = (*rules_.example)[id];
      return variants.judge(point).ok();
    };
    (!rules_.example || std::ranges::any_of(axes, all_can_take) ? ties_ : misnamed_).push_back(axes);
  }
}

Box RangeFitter::usual_box() const {
  using Sizes = std::array<int64_t, 3>;
  Box box;
  box.fill(Point(signature_.symbols().size()));
  for (int id = 0; id < signature_.count(); ++id) {
    const Symbol& symbol = signature_.symbol(id);
    const std::vector<DeclaredAxis>& axes = *signature_.input_of(id).shape;
    const bool is_lone_picture = axes.size() == 3 && (axes[0].size == 3 || axes[2].size == 3);
    const bool is_side = symbol.is_value || is_lone_picture || (axes.size() >= 4 && symbol.axis > 0);
    const Sizes sizes = is_side ? Sizes{224, 640, 1280} : symbol.axis == 0 ? Sizes{1, 1, 8} : Sizes{1, 64, 1024};
    for (const Corner corner : kCorners) signature_.set_size(box[corner], id, sizes[corner]);
  }
  // A model with a fixed count of patches is most often made for the small size, and the nearest to opt would be odd.
  Point small = box[kOpt];
  for (int id = 0; id < signature_.count(); ++id) {
    if (signature_.size_at(box[kMin], id) > 1) small[id] = box[kMin][id];
  }
  if (!accepts(box[kOpt]) && accepts(small)) box[kOpt] = small;
  return box;
}

bool RangeFitter::has_values(size_t input) const {
  return std::ranges::count(signature_.value_inputs(), signature_.graph().inputs[input].name) > 0;
}

Shape RangeFitter::sizes_at(size_t input, const Point& point) const {
  if (!has_values(input)) return signature_.shape_at(input, point);
  Shape values;
  for (int id = 0; id < signature_.count(); ++id) {
    if (signature_.symbol(id).input == input) values.push_back(signature_.size_at(point, id));
  }
  return values;
}

SymbolSet RangeFitter::tied_to(int id) const {
  const auto tie = std::ranges::find_if(ties_, [&](const SymbolSet& axes) { return contains(axes, id); });
  return tie != ties_.end() ? *tie : SymbolSet{id};
}

bool RangeFitter::accepts(const Point& point) const {
  return std::ranges::all_of(ties_, [&](const SymbolSet& axes) { return are_equal_at(axes, point); }) &&
         variants_.judge(point).ok();
}

int64_t RangeFitter::snapped(int id, int64_t size, Corner corner) const {
  const ValidSet& sizes = rules_.sizes[id];
  if (signature_.symbol(id).is_value || (size >= 1 && sizes.contains(size))) return size;
  const std::optional<int64_t> below = sizes.at_or_below(size);
  const std::optional<int64_t> above = sizes.at_or_above(std::max<int64_t>(size, 1));
  if (!below || !above) return below.value_or(above.value_or(size));
  if (corner == kOpt) return size - *below <= *above - size ? *below : *above;
  if (corner == kMin) return *below;
  // People pad to a whole multiple, even where a little less would do.
  const int64_t multiple = (size / sizes.period() + 1) * sizes.period();
  return sizes.contains(multiple) ? multiple : *above;
}

std::optional<Point> RangeFitter::mend(Point point, Corner corner) const {
  if (accepts(point)) return point;
  for (const SymbolSet& axes : ties_) {
    const auto [least, most] = std::ranges::minmax(axes, {}, [&](int id) { return point[id]; });
    const int64_t size = point[corner == kMin ? least : most];
    for (const int id : axes) point[id] = size;
  }
  for (int round = 0; round < kMostRounds; ++round) {
    Point moved = point;
    for (int id = 0; id < signature_.count(); ++id)
      signature_.set_size(moved, id, snapped(id, signature_.size_at(point, id), corner));
    std::optional<Point> repaired = repair(variants_, moved).point;
    if (!repaired || accepts(*repaired)) return repaired;
    // An axis that had to move takes its namesakes along.
    moved = *repaired;
    for (int id = 0; id < signature_.count(); ++id) {
      if ((*repaired)[id] == point[id]) continue;
      for (const int other : tied_to(id)) moved[other] = (*repaired)[id];
    }
    if (accepts(moved)) return moved;
    point = moved;
  }
  return std::nullopt;
}

Point RangeFitter::fit_end(Point end, const Point& opt, Corner corner) const {
  const auto clamped = [&](Point point) {
    for (int id = 0; id < signature_.count(); ++id) {
      const int64_t beyond = signature_.size_at(point, id) - signature_.size_at(opt, id);
      if (corner == kMin ? beyond > 0 : beyond < 0) point[id] = opt[id];
    }
    return point;
  };
  end = clamped(end);
  end = clamped(mend(end, corner).value_or(end));
  if (accepts(end)) return end;
  // The axes depend on each other, so only those that can leave opt alone do.
  Point reached = opt;
  for (int id = 0; id < signature_.count(); ++id) {
    Point next = reached;
    for (const int other : tied_to(id)) next[other] = end[id];
    if (next == clamped(next) && accepts(next)) reached = next;
  }
  return reached;
}

std::optional<Box> RangeFitter::fit(Box box) const {
  std::optional<Point> opt = mend(box[kOpt], kOpt);
  if (!opt && rules_.example) opt = mend(*rules_.example, kOpt);
  if (!opt) return std::nullopt;
  return Box{fit_end(box[kMin], *opt, kMin), *opt, fit_end(box[kMax], *opt, kMax)};
}

}  // namespace pliant::interop
