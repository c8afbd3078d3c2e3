#pragma once

#include <random>
#include <vector>

#include "contract/variants.h"
#include "shape/valid_set.h"

namespace pliant {

/// Sampled sizes reach this far, and further only for an axis whose valid sizes lie beyond it.
constexpr int64_t kLargestSampled = 4096;

/// Draws points whose sizes lie in their axes' sets and meet some relations. It is seeded, so it always draws the same.
class Sampler {
 public:
  /// `example` must be such a point.
  Sampler(const Signature& signature, const std::vector<ValidSet>& sizes, const Point& example, const Dims& relations);

  /// About `count` points, or fewer where the relations are seldom met.
  std::vector<Point> draw(int count);

 private:
  struct Compiled {
    Checklist checklist;
    SymbolSet symbols;
  };

  int64_t below(int64_t limit) { return static_cast<int64_t>(random_() % static_cast<uint64_t>(limit)); }
  int64_t draw_size(int id);
  Point draw_point(const std::vector<Point>& earlier);
  const Compiled* first_broken(const Point& point);
  bool solve(const Compiled& relation, Point& point);

  const Signature& signature_;
  const std::vector<ValidSet>& sizes_;
  const Point& example_;
  std::vector<Compiled> relations_;
  /// By symbol, the first one of its name.
  std::vector<int> first_namesakes_;
  std::mt19937_64 random_;
  int64_t instructions_ = 0;
};

}  // namespace pliant
