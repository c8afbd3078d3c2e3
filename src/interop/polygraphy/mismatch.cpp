#include "interop/polygraphy/mismatch.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/log.h"

namespace pliant::polygraphy {
namespace {

/// Empty if they match.
std::string mismatch(const Tensor& actual, const Tensor& expected, double atol, double rtol) {
  if (actual.shape() != expected.shape()) {
    return fmt::format("is {}, and the saved one {}", to_string(actual.shape()), to_string(expected.shape()));
  }
  const Tensor actual_reals = actual.converted(DType::kF64);
  const Tensor expected_reals = expected.converted(DType::kF64);
  const std::span<double> got = actual_reals.values<double>();
  const std::span<double> wanted = expected_reals.values<double>();
  size_t wrong = 0;
  double largest = 0;
  for (size_t i = 0; i < got.size(); ++i) {
    const double gap = std::abs(got[i] - wanted[i]);
    if (got[i] == wanted[i] || (std::isfinite(gap) && gap <= std::max(atol, rtol * std::abs(wanted[i])))) continue;
    ++wrong;
    if (std::isnan(gap) || gap > largest) largest = gap;
  }
  return wrong == 0 ? "" : fmt::format("differs in {} of {} elements, by up to {:.3g}", wrong, got.size(), largest);
}

}  // namespace

std::vector<std::string> mismatches(const Tensors& actual, const Tensors& expected, double atol, double rtol) {
  if (std::ranges::none_of(actual, [&](const auto& output) { return expected.contains(output.first); })) {
    return {"none of the model's outputs is among the saved ones"};
  }
  std::vector<std::string> found;
  for (const auto& [name, tensor] : actual) {
    if (!expected.contains(name)) {
      log(LogLevel::kWarning, "'{}' is not among the saved outputs, and is not compared", name);
    } else if (const std::string how = mismatch(tensor, expected.at(name), atol, rtol); !how.empty()) {
      found.push_back(fmt::format("'{}' {}", name, how));
    }
  }
  return found;
}

}  // namespace pliant::polygraphy
