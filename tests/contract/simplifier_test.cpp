#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "contract/formula.h"
#include "shape/evaluate.h"

namespace pliant {
namespace {

constexpr size_t kPoints = 24;

// A Dim, and the values that plain arithmetic gives its unsimplified form at each point.
struct Term {
  Dim dim;
  std::vector<int64_t> values;
};

int64_t round_down(int64_t a, int64_t b) {
  return b == 0 ? 0 : static_cast<int64_t>(std::floor(static_cast<long double>(a) / static_cast<long double>(b)));
}

class RandomTerms {
 public:
  explicit RandomTerms(uint32_t seed) : random_(seed) {
    // Two sizes, and a value that may have any sign.
    for (size_t i = 0; i < kPoints; ++i)
      points.push_back({1 + below(i < 8 ? 3 : 90), 1 + below(i % 2 ? 4 : 90), below(21) - 10});
    for (int id = 0; id < 3; ++id) {
      Term& term = terms_.emplace_back(Term{id < 2 ? pool_.symbol(id) : pool_.symbol(id, Interval{})});
      for (const Point& point : points) term.values.push_back(point[static_cast<size_t>(id)]);
    }
  }

  // Builds on earlier terms, since the simplifier's rules fire where parts recur.
  Term next() {
    const Term a = terms_[static_cast<size_t>(below(std::ssize(terms_)))];
    const int64_t number = below(4) == 0 ? below(9) - 4 : 1 + below(8);
    const Term b = below(2) == 0 ? Term{number, std::vector(kPoints, number)}
                                 : terms_[static_cast<size_t>(below(std::ssize(terms_)))];
    const Term term = combine(a, b);
    const bool is_small = std::ranges::all_of(term.values, [](int64_t value) { return std::abs(value) < 100'000; });
    if (is_small && !term.dim.is_constant()) terms_.push_back(term);
    return term;
  }

  std::vector<Point> points;

 private:
  int64_t below(int64_t limit) { return static_cast<int64_t>(random_() % static_cast<uint64_t>(limit)); }

  Term combine(const Term& a, const Term& b) {
    const auto make = [&](Dim dim, int64_t (*plain)(int64_t, int64_t)) {
      Term term{dim};
      for (size_t i = 0; i < kPoints; ++i) term.values.push_back(plain(a.values[i], b.values[i]));
      return term;
    };
    const Dim x = a.dim;
    const Dim y = b.dim;
    using N = int64_t;
    switch (below(15)) {
      case 0: return make(x + y, [](N p, N q) { return p + q; });
      case 1: return make(y - x, [](N p, N q) { return q - p; });
      case 2:
      case 3: return make(x * y, [](N p, N q) { return p * q; });
      case 4: return make(floor_div(x, y), round_down);
      case 5: return make(ceil_div(x, y), [](N p, N q) { return -round_down(-p, q); });
      case 6: return make(trunc_div(x, y), [](N p, N q) { return q == 0 ? 0 : p / q; });
      case 7: return make(mod(x, y), [](N p, N q) { return p - q * round_down(p, q); });
      case 8: return make(min(x, y), [](N p, N q) { return std::min(p, q); });
      case 9: return make(max(x, y), [](N p, N q) { return std::max(p, q); });
      case 10: return make(broadcast(x, y), [](N p, N q) { return p == 1 ? q : p; });
      case 11: return make(select(less(x, y), x + 1, y), [](N p, N q) { return p < q ? p + 1 : q; });
      case 12: return make(either(equal(x, y), negate(less_equal(y, x))), [](N p, N q) -> N { return p <= q; });
      case 13: return make(equal(y, broadcast(x, y)), [](N p, N q) -> N { return p == q || p == 1; });
      default: return make(x + mod(y - mod(x, y), y), [](N p, N q) { return q == 0 ? 0 : -round_down(-p, q) * q; });
    }
  }

  std::mt19937 random_;
  DimPool pool_;
  std::vector<Term> terms_;
};

TEST(Simplifier, AgreesWithPlainArithmetic) {
  for (uint32_t seed = 0; seed < 1500; ++seed) {
    RandomTerms terms(seed);
    for (int step = 0; step < 25; ++step) {
      const Term term = terms.next();
      const Dim plainer = cancel_factors(tidy({term.dim})[0], [](Dim factor) { return factor.bounds().low > 0; });
      for (size_t i = 0; i < kPoints; ++i) {
        const Point& point = terms.points[i];
        const int64_t expected = term.values[i];
        const Interval bounds = term.dim.bounds();
        ASSERT_TRUE(evaluate(term.dim, point) == expected && bounds.low <= expected && expected <= bounds.high)
            << "seed " << seed << ": " << to_string(term.dim) << " should be " << expected << " at "
            << to_string(point);
        ASSERT_EQ(evaluate(plainer, point), expected) << to_string(term.dim) << " became " << to_string(plainer);
      }
      ASSERT_EQ(evaluate(as_taken(term.dim, terms.points[0]), terms.points[0]), term.values[0]) << to_string(term.dim);
    }
  }
}

}  // namespace
}  // namespace pliant
