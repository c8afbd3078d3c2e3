#include "ops/families/interpolate.h"

#include <functional>

#include "ops/math.h"

namespace pliant {
namespace {

using namespace math;

Expr near_cubic_weight(const Expr& d, double a) { return (d * (a + 2) + -(a + 3)) * d * d + 1.0; }
Expr far_cubic_weight(const Expr& d, double a) { return ((d * a + -5 * a) * d + 8 * a) * d + -4 * a; }

}  // namespace

std::vector<Tap> linear_taps(const Expr& at) {
  const Expr base = call(Op::kFloor, at);
  const Expr fraction = at - base;
  return {{as_integer(base), number(at, 1) - fraction}, {as_integer(base + 1.0), fraction}};
}

std::vector<Tap> cubic_taps(const Expr& at, double a) {
  const Expr base = call(Op::kFloor, at);
  const Expr fraction = at - base;
  std::vector<Tap> taps;
  for (int k = -1; k <= 2; ++k) {
    const Expr distance = k <= 0 ? fraction + -k : number(at, k) - fraction;
    taps.push_back(
        {as_integer(base + k), k == 0 || k == 1 ? near_cubic_weight(distance, a) : far_cubic_weight(distance, a)});
  }
  return taps;
}

Expr cubic_weight(const Expr& distance, double a) {
  return select(is_at_most(distance, number(distance, 1)), near_cubic_weight(distance, a),
                zero_unless(is_less(distance, number(distance, 2)), far_cubic_weight(distance, a)));
}

std::vector<Tap> with_edges_repeated(std::vector<Tap> taps, Dim size) {
  for (Tap& tap : taps) tap.index = clamp_index(tap.index, dim_expr(size));
  return taps;
}

std::vector<Tap> with_zeros_outside(std::vector<Tap> taps, Dim size) {
  for (Tap& tap : taps) {
    const Expr inside = clamp_index(tap.index, dim_expr(size));
    tap.counts = is_equal(inside, tap.index);
    tap.index = inside;
  }
  return taps;
}

Expr interpolate(const Value& x, Dims indices, const std::vector<size_t>& axes,
                 const std::vector<std::vector<Tap>>& taps) {
  for (const size_t axis : axes) indices[axis] = 0;
  std::vector<Expr> chosen(axes.size());
  const std::function<Expr(size_t)> sum_from = [&](size_t k) {
    if (k == axes.size()) return x.at(indices, axes, chosen);
    std::optional<Expr> sum;
    for (const Tap& tap : taps[k]) {
      chosen[k] = tap.index;
      Expr term = sum_from(k + 1);
      if (tap.weight) term = term * cast(*tap.weight, term->type);
      term = zero_unless(tap.counts, term);
      sum = sum ? *sum + term : term;
    }
    return sum.value();
  };
  return sum_from(0);
}

}  // namespace pliant
