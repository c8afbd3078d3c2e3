#include "tasks/compare/difference.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/element.h"

namespace pliant {
namespace {

Difference faulty(std::string fault) { return {std::numeric_limits<double>::infinity(), std::move(fault)}; }

Difference whole_number_difference(const Tensor& actual, const Tensor& expected) {
  int64_t unequal = 0;
  for (int64_t i = 0; i < actual.count(); ++i) {
    if (read_integer(actual.type(), actual.data(), i) != read_integer(expected.type(), expected.data(), i)) ++unequal;
  }
  return {unequal == 0 ? 0 : static_cast<double>(unequal) / static_cast<double>(actual.count()), ""};
}

Difference real_difference(const Tensor& actual, const Tensor& expected) {
  int64_t nans = 0;
  int64_t expected_nans = 0;
  int64_t infinities = 0;
  double farthest = 0;
  double largest = 0;
  for (int64_t i = 0; i < actual.count(); ++i) {
    const double got = read_real(actual.type(), actual.data(), i);
    const double wanted = read_real(expected.type(), expected.data(), i);
    if (std::isfinite(wanted)) largest = std::max(largest, std::abs(wanted));
    if (std::isnan(wanted)) {
      ++expected_nans;
    } else if (std::isnan(got)) {
      ++nans;
    } else if (std::isinf(got) || std::isinf(wanted)) {
      if (got != wanted) ++infinities;
    } else {
      farthest = std::max(farthest, std::abs(got - wanted));
    }
  }
  Difference found{largest > 0 ? farthest / largest : farthest};
  if (expected_nans > 0) {
    found = faulty(fmt::format("NaN in {} of {} elements of the baseline", expected_nans, actual.count()));
  } else if (nans > 0) {
    found = faulty(fmt::format("NaN in {} of {} elements", nans, actual.count()));
  } else if (infinities > 0) {
    found = faulty(fmt::format("infinite on one side in {} of {} elements", infinities, actual.count()));
  }
  found.largest = largest;
  found.baseline_has_nan = expected_nans > 0;
  return found;
}

}  // namespace

Difference difference(const Tensor& actual, const Tensor& expected) {
  if (actual.type() != expected.type() || actual.shape() != expected.shape()) {
    return faulty(fmt::format("{} {} instead of {} {}", name_of(actual.type()), to_string(actual.shape()),
                              name_of(expected.type()), to_string(expected.shape())));
  }
  return is_float(actual.type()) ? real_difference(actual, expected) : whole_number_difference(actual, expected);
}

}  // namespace pliant
