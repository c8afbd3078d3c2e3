#include "contract/sampler.h"

#include <cmath>
#include <map>

namespace pliant {
namespace {

constexpr int64_t kInstructionsPerPoint = 2000;

}  // namespace

Sampler::Sampler(const Signature& signature, const std::vector<ValidSet>& sizes, const Point& example,
                 const Dims& relations)
    : signature_(signature), sizes_(sizes), example_(example) {
  std::map<std::string, int> by_name;
  for (int id = 0; id < signature.count(); ++id) {
    first_namesakes_.push_back(by_name.try_emplace(signature.local_name(id), id).first->second);
  }
  SymbolFinder symbols_in;
  for (const Dim relation : relations) {
    Compiled& compiled = relations_.emplace_back(Compiled{.symbols = symbols_in(relation)});
    compiled.checklist.add({.holds = relation}, 0);
  }
}

// Small sizes are where broadcasts and kernels make exceptions, so every order of magnitude is equally likely.
int64_t Sampler::draw_size(int id) {
  const int64_t usual = signature_.size_at(example_, id);
  const auto largest = static_cast<double>(std::max(kLargestSampled, 2 * usual));
  const auto size = static_cast<int64_t>(std::pow(largest, static_cast<double>(below(10'000)) / 10'000));
  const ValidSet& set = sizes_[static_cast<size_t>(id)];
  const std::optional<int64_t> above = set.at_or_above(size);
  return above ? *above : set.at_or_below(size).value_or(usual);
}

Point Sampler::draw_point(const std::vector<Point>& earlier) {
  Point point = earlier[static_cast<size_t>(below(std::ssize(earlier)))];
  const int64_t style = below(4);
  if (style == 0) {
    const auto id = static_cast<int>(below(signature_.count()));
    signature_.set_size(point, id, draw_size(id));
    return point;
  }
  for (int id = 0; id < signature_.count(); ++id) {
    // Axes of one name are often meant to be equal.
    const int namesake = first_namesakes_[static_cast<size_t>(id)];
    const int64_t shared = signature_.size_at(point, namesake);
    const bool shares = style == 1 && namesake < id && sizes_[static_cast<size_t>(id)].contains(shared);
    signature_.set_size(point, id, shares ? shared : draw_size(id));
  }
  return point;
}

const Sampler::Compiled* Sampler::first_broken(const Point& point) {
  for (const Compiled& relation : relations_) {
    instructions_ -= static_cast<int64_t>(relation.checklist.cost());
    if (relation.checklist.first_false(point)) return &relation;
  }
  return nullptr;
}

bool Sampler::solve(const Compiled& relation, Point& point) {
  const int id = relation.symbols[static_cast<size_t>(below(std::ssize(relation.symbols)))];
  const auto works = [&](int64_t size) {
    if (!sizes_[static_cast<size_t>(id)].contains(size)) return false;
    signature_.set_size(point, id, size);
    instructions_ -= static_cast<int64_t>(relation.checklist.cost());
    return !relation.checklist.first_false(point);
  };
  for (const int other : relation.symbols) {
    if (other != id && works(signature_.size_at(point, other))) return true;
  }
  const int64_t start = draw_size(id);
  for (int64_t step = 0; step < kLargestSampled && instructions_ > 0; ++step) {
    if (works((start + step - 1) % kLargestSampled + 1)) return true;
  }
  return false;
}

std::vector<Point> Sampler::draw(int count) {
  std::vector<Point> points{example_};
  // Among many axes, chance would seldom move any one alone.
  for (int id = 0; id < signature_.count(); ++id) {
    const int64_t usual = signature_.size_at(example_, id);
    for (const int64_t least : {int64_t{1}, usual + 1, 2 * usual + 1}) {
      const std::optional<int64_t> size = sizes_[static_cast<size_t>(id)].at_or_above(least);
      if (!size) continue;
      Point point = example_;
      signature_.set_size(point, id, *size);
      if (first_broken(point) == nullptr) points.push_back(std::move(point));
    }
  }
  instructions_ = kInstructionsPerPoint * count;
  for (int i = 0; i < count && signature_.count() > 0; ++i) {
    Point point = draw_point(points);
    const Compiled* broken = first_broken(point);
    for (size_t round = 0;
         broken != nullptr && round <= relations_.size() && instructions_ > 0 && solve(*broken, point); ++round) {
      broken = first_broken(point);
    }
    if (broken == nullptr) points.push_back(std::move(point));
  }
  return points;
}

}  // namespace pliant
